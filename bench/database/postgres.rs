//! A [`Session`] on PostgreSQL.

use anyhow::Result;
use async_trait::async_trait;
use foldhash::HashMap;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, NoTls};
use url::Url;

use super::statements::Statement;
use super::{Cell, Conflict, Dialect, Param, Row, Session};

struct Postgres {
    client: Client,
    prepared: HashMap<&'static str, tokio_postgres::Statement>,
}

pub async fn connect(url: &Url) -> Result<Box<dyn Session>> {
    let (client, connection) = tokio_postgres::connect(url.as_str(), NoTls).await?;
    tokio::spawn(connection);
    Ok(Box::new(Postgres { client, prepared: HashMap::default() }))
}

impl Postgres {
    async fn run(&mut self, statement: &'static Statement, params: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        if !self.prepared.contains_key(statement.name) {
            self.prepared.insert(statement.name, self.client.prepare(statement.text(Dialect::Postgres)).await?);
        }
        match self.client.query(&self.prepared[statement.name], params).await {
            Ok(rows) => rows.iter().map(convert).collect(),
            Err(error) => match error.code() {
                Some(&SqlState::UNIQUE_VIOLATION | &SqlState::T_R_DEADLOCK_DETECTED) => Err(Conflict.into()),
                _ => Err(error.into()),
            },
        }
    }
}

fn convert(row: &tokio_postgres::Row) -> Result<Row> {
    let cell = |(index, column): (usize, &tokio_postgres::Column)| {
        let cell = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.map(Cell::Integer),
            _ => row.try_get::<_, Option<&str>>(index)?.map(|text| Cell::Text(text.into())),
        };
        Ok(cell.unwrap_or(Cell::Null))
    };
    row.columns().iter().enumerate().map(cell).collect::<Result<_>>().map(Row)
}

fn bind<'a>(param: &'a Param) -> &'a (dyn ToSql + Sync) {
    match param {
        Param::Integer(integer) => integer,
        Param::Text(text) => text,
        Param::Null => &None::<i64>,
    }
}

#[async_trait]
impl Session for Postgres {
    async fn script(&mut self, sql: &str) -> Result<()> {
        Ok(self.client.batch_execute(sql).await?)
    }

    async fn query(&mut self, statement: &'static Statement, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.run(statement, &params.iter().map(bind).collect::<Vec<_>>()).await
    }

    async fn insert(&mut self, statement: &'static Statement, rows: &[Vec<Param<'_>>]) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        let mut columns = vec![(Vec::new(), Vec::new()); first.len()];
        for row in rows {
            for ((integers, texts), param) in columns.iter_mut().zip(row) {
                match *param {
                    Param::Integer(integer) => integers.push(Some(integer)),
                    Param::Null => integers.push(None),
                    Param::Text(text) => texts.push(text),
                }
            }
        }
        let arrays: Vec<&(dyn ToSql + Sync)> =
            columns.iter().map(|(integers, texts)| if texts.is_empty() { integers as _ } else { texts as _ }).collect();
        self.run(statement, &arrays).await.map(drop)
    }
}
