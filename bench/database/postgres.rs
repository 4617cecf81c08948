//! A [`SqlSession`] on PostgreSQL.

use anyhow::Result;
use async_trait::async_trait;
use foldhash::HashMap;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, NoTls};
use url::Url;

use super::statements::SqlStatement;
use super::{SqlCell, SqlConflict, SqlDialect, SqlParam, SqlRow, SqlSession};

struct PostgresSession {
    client: Client,
    prepared: HashMap<&'static str, tokio_postgres::Statement>,
}

pub async fn connect(url: &Url) -> Result<Box<dyn SqlSession>> {
    let (client, connection) = tokio_postgres::connect(url.as_str(), NoTls).await?;
    tokio::spawn(connection);
    Ok(Box::new(PostgresSession { client, prepared: HashMap::default() }))
}

impl PostgresSession {
    async fn run(&mut self, statement: &'static SqlStatement, params: &[&(dyn ToSql + Sync)]) -> Result<Vec<SqlRow>> {
        if !self.prepared.contains_key(statement.name) {
            self.prepared.insert(statement.name, self.client.prepare(statement.text(SqlDialect::Postgres)).await?);
        }
        match self.client.query(&self.prepared[statement.name], params).await {
            Ok(rows) => rows.iter().map(convert).collect(),
            Err(error) => match error.code() {
                Some(&SqlState::UNIQUE_VIOLATION | &SqlState::CHECK_VIOLATION | &SqlState::T_R_DEADLOCK_DETECTED) => {
                    Err(SqlConflict.into())
                }
                _ => Err(error.into()),
            },
        }
    }
}

fn convert(row: &tokio_postgres::Row) -> Result<SqlRow> {
    let cell = |(index, column): (usize, &tokio_postgres::Column)| {
        let cell = match *column.type_() {
            Type::INT4 => row.try_get::<_, Option<i32>>(index)?.map(|integer| SqlCell::Integer(integer.into())),
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.map(SqlCell::Integer),
            _ => row.try_get::<_, Option<&str>>(index)?.map(|text| SqlCell::Text(text.into())),
        };
        Ok(cell.unwrap_or(SqlCell::Null))
    };
    row.columns().iter().enumerate().map(cell).collect::<Result<_>>().map(SqlRow)
}

fn bind<'a>(param: &'a SqlParam) -> &'a (dyn ToSql + Sync) {
    match param {
        SqlParam::Integer(integer) => integer,
        SqlParam::Text(text) => text,
    }
}

#[async_trait]
impl SqlSession for PostgresSession {
    async fn script(&mut self, sql: &str) -> Result<()> {
        Ok(self.client.batch_execute(sql).await?)
    }

    async fn query(&mut self, statement: &'static SqlStatement, params: &[SqlParam<'_>]) -> Result<Vec<SqlRow>> {
        self.run(statement, &params.iter().map(bind).collect::<Vec<_>>()).await
    }

    async fn insert(&mut self, statement: &'static SqlStatement, rows: &[Vec<SqlParam<'_>>]) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        let mut columns = vec![(Vec::new(), Vec::new()); first.len()];
        for row in rows {
            for ((integers, texts), param) in columns.iter_mut().zip(row) {
                match *param {
                    SqlParam::Integer(integer) => integers.push(integer),
                    SqlParam::Text(text) => texts.push(text),
                }
            }
        }
        let mut arrays: Vec<&(dyn ToSql + Sync)> = Vec::new();
        for (integers, texts) in &columns {
            if texts.is_empty() {
                arrays.push(integers);
            } else {
                arrays.push(texts);
            }
        }
        self.run(statement, &arrays).await.map(drop)
    }
}
