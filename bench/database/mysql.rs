//! A [`SqlSession`] on MySQL or MariaDB.

use anyhow::{Result, bail};
use async_trait::async_trait;
use compact_str::CompactString;
use foldhash::HashMap;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, Value};
use url::Url;

use super::statements::SqlStatement;
use super::{SqlCell, SqlConflict, SqlDialect, SqlParam, SqlRow, SqlSession};

const DUPLICATE_KEY: u16 = 1062;
const DEADLOCK: u16 = 1213;

struct MySqlSession {
    connection: Conn,
    prepared: HashMap<&'static str, mysql_async::Statement>,
}

pub async fn connect(url: &Url) -> Result<Box<dyn SqlSession>> {
    // By default the driver moves to the server's local socket, whatever the URL says.
    let options = OptsBuilder::from_opts(Opts::from_url(url.as_str())?).prefer_socket(false);
    Ok(Box::new(MySqlSession { connection: Conn::new(options).await?, prepared: HashMap::default() }))
}

fn convert(row: mysql_async::Row) -> Result<SqlRow> {
    let cell = |value: Option<Value>| match value {
        Some(Value::Int(integer)) => Ok(SqlCell::Integer(integer)),
        Some(Value::Bytes(bytes)) => Ok(SqlCell::Text(CompactString::from_utf8(bytes)?)),
        Some(Value::NULL) => Ok(SqlCell::Null),
        other => bail!("the database returned the unexpected value {other:?}"),
    };
    row.unwrap_raw().into_iter().map(cell).collect::<Result<_>>().map(SqlRow)
}

fn bind(param: &SqlParam) -> Value {
    match *param {
        SqlParam::Integer(integer) => integer.into(),
        SqlParam::Text(text) => text.into(),
    }
}

#[async_trait]
impl SqlSession for MySqlSession {
    async fn script(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.query_drop(sql).await?)
    }

    async fn query(&mut self, statement: &'static SqlStatement, params: &[SqlParam<'_>]) -> Result<Vec<SqlRow>> {
        if !self.prepared.contains_key(statement.name) {
            let mut text = statement.text(SqlDialect::MySql).to_owned();
            // From the last, so that `$1` does not match the start of `$10`.
            for number in (1..=params.len()).rev() {
                text = text.replace(&format!("${number}"), "?");
            }
            self.prepared.insert(statement.name, self.connection.prep(text).await?);
        }
        let values: Vec<_> = params.iter().map(bind).collect();
        match self.connection.exec(&self.prepared[statement.name], values).await {
            Ok(rows) => rows.into_iter().map(convert).collect(),
            Err(mysql_async::Error::Server(error)) if matches!(error.code, DUPLICATE_KEY | DEADLOCK) => {
                Err(SqlConflict.into())
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn insert(&mut self, statement: &'static SqlStatement, rows: &[Vec<SqlParam<'_>>]) -> Result<()> {
        self.query(statement, &[SqlParam::Text(&serde_json::to_string(rows)?)]).await.map(drop)
    }
}
