//! One way to talk to PostgreSQL and to MySQL, so that each SQL peer is written once.

mod mysql;
mod postgres;
pub mod scratch;
pub mod statements;
pub mod wal;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use compact_str::CompactString;
use deadpool::managed::{Manager, Metrics, QueueMode, RecycleResult};
use url::Url;

use self::statements::SqlStatement;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlDialect {
    Postgres,
    MySql,
}

#[derive(Clone, Copy, serde::Serialize)]
#[serde(untagged)]
pub enum SqlParam<'a> {
    Integer(i64),
    Text(&'a str),
}

enum SqlCell {
    Integer(i64),
    Text(CompactString),
    Null,
}

pub struct SqlRow(Vec<SqlCell>);

impl SqlRow {
    pub fn is_null(&self, column: usize) -> bool {
        matches!(self.0.get(column), Some(SqlCell::Null))
    }

    pub fn integer(&self, column: usize) -> Result<i64> {
        let Some(SqlCell::Integer(integer)) = self.0.get(column) else { bail!("column {column} is not an integer") };
        Ok(*integer)
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        let Some(SqlCell::Text(text)) = self.0.get(column) else { bail!("column {column} is not text") };
        Ok(text)
    }
}

/// The database undid a statement because of a duplicate key, a deadlock or the constraint on the stock.
#[derive(Debug, thiserror::Error)]
#[error("the statement conflicted with another")]
pub struct SqlConflict;

/// One connection, which prepares each statement once.
#[async_trait]
pub trait SqlSession: Send {
    /// Runs statements that take no parameters, unprepared.
    async fn script(&mut self, sql: &str) -> Result<()>;

    async fn query(&mut self, statement: &'static SqlStatement, params: &[SqlParam<'_>]) -> Result<Vec<SqlRow>>;

    /// Passes many rows to one statement: as an array a column on PostgreSQL, as JSON on MySQL.
    async fn insert(&mut self, statement: &'static SqlStatement, rows: &[Vec<SqlParam<'_>>]) -> Result<()>;
}

pub type SqlPool = deadpool::managed::Pool<DatabaseUrl>;

#[derive(Clone)]
pub struct DatabaseUrl {
    pub url: Url,
    pub dialect: SqlDialect,
}

impl std::str::FromStr for DatabaseUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let url: Url = text.parse()?;
        let dialect = match url.scheme() {
            "postgres" | "postgresql" => SqlDialect::Postgres,
            "mysql" => SqlDialect::MySql,
            other => bail!("the peers run on postgres:// and mysql:// databases, not on {other}://"),
        };
        Ok(Self { url, dialect })
    }
}

impl DatabaseUrl {
    pub async fn connect(&self) -> Result<Box<dyn SqlSession>> {
        let connected = match self.dialect {
            SqlDialect::Postgres => postgres::connect(&self.url).await,
            SqlDialect::MySql => mysql::connect(&self.url).await,
        };
        let mut session = connected.context("could not connect to the database")?;
        session.script(statements::SESSION.text(self.dialect)).await?;
        Ok(session)
    }

    /// Opens every connection now, so that none is opened during the measurement.
    pub async fn pool(&self, size: usize) -> Result<SqlPool> {
        let pool = SqlPool::builder(self.clone()).max_size(size).queue_mode(QueueMode::Lifo).build()?;
        futures_util::future::try_join_all((0..size).map(|_| borrow(&pool))).await?;
        Ok(pool)
    }
}

pub async fn borrow(pool: &SqlPool) -> Result<deadpool::managed::Object<DatabaseUrl>> {
    pool.get().await.map_err(|error| anyhow::anyhow!("{error:#}"))
}

impl Manager for DatabaseUrl {
    type Type = Box<dyn SqlSession>;
    type Error = anyhow::Error;

    async fn create(&self) -> Result<Self::Type> {
        self.connect().await
    }

    /// A check would cost every order a round trip, and a broken connection fails the trial anyway.
    async fn recycle(&self, _: &mut Self::Type, _: &Metrics) -> RecycleResult<anyhow::Error> {
        Ok(())
    }
}
