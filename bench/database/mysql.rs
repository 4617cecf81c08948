//! A [`Session`] on MySQL or MariaDB.

use anyhow::{Result, bail};
use async_trait::async_trait;
use compact_str::CompactString;
use foldhash::HashMap;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, Value};
use url::Url;

use super::statements::Statement;
use super::{Cell, Conflict, Dialect, Param, Row, Session};

const DUPLICATE_KEY: u16 = 1062;
const DEADLOCK: u16 = 1213;

struct MySql {
    connection: Conn,
    prepared: HashMap<&'static str, mysql_async::Statement>,
}

pub async fn connect(url: &Url) -> Result<Box<dyn Session>> {
    // By default the driver moves to the server's local socket, whatever the URL says.
    let options = OptsBuilder::from_opts(Opts::from_url(url.as_str())?).prefer_socket(false);
    Ok(Box::new(MySql { connection: Conn::new(options).await?, prepared: HashMap::default() }))
}

fn convert(row: mysql_async::Row) -> Result<Row> {
    let cell = |value: Option<Value>| match value {
        Some(Value::Int(integer)) => Ok(Cell::Integer(integer)),
        Some(Value::Bytes(bytes)) => Ok(Cell::Text(CompactString::from_utf8(bytes)?)),
        Some(Value::NULL) => Ok(Cell::Null),
        other => bail!("the database returned the unexpected value {other:?}"),
    };
    row.unwrap_raw().into_iter().map(cell).collect::<Result<_>>().map(Row)
}

fn bind(param: &Param) -> Value {
    match *param {
        Param::Integer(integer) => integer.into(),
        Param::Text(text) => text.into(),
        Param::Null => Value::NULL,
    }
}

#[async_trait]
impl Session for MySql {
    async fn script(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.query_drop(sql).await?)
    }

    async fn query(&mut self, statement: &'static Statement, params: &[Param<'_>]) -> Result<Vec<Row>> {
        if !self.prepared.contains_key(statement.name) {
            let text = statement.text(Dialect::MySql).to_owned();
            let text = (1..=params.len()).rev().fold(text, |text, number| text.replace(&format!("${number}"), "?"));
            self.prepared.insert(statement.name, self.connection.prep(text).await?);
        }
        let values: Vec<_> = params.iter().map(bind).collect();
        match self.connection.exec(&self.prepared[statement.name], values).await {
            Ok(rows) => rows.into_iter().map(convert).collect(),
            Err(mysql_async::Error::Server(error)) if matches!(error.code, DUPLICATE_KEY | DEADLOCK) => {
                Err(Conflict.into())
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn insert(&mut self, statement: &'static Statement, rows: &[Vec<Param<'_>>]) -> Result<()> {
        self.query(statement, &[Param::Text(&serde_json::to_string(rows)?)]).await.map(drop)
    }
}
