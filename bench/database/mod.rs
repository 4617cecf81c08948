//! One way to talk to PostgreSQL and to MySQL, so that each SQL peer is written once.

mod mysql;
mod postgres;
pub mod scratch;
pub mod statements;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use compact_str::CompactString;
use deadpool::managed::{Manager, Metrics, QueueMode, RecycleResult};
use url::Url;

use self::statements::Statement;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    MySql,
}

#[derive(Clone, Copy, serde::Serialize)]
#[serde(untagged)]
pub enum Param<'a> {
    Integer(i64),
    Text(&'a str),
    /// Of an integer.
    Null,
}

enum Cell {
    Integer(i64),
    Text(CompactString),
    Null,
}

pub struct Row(Vec<Cell>);

impl Row {
    pub fn is_null(&self, column: usize) -> bool {
        matches!(self.0.get(column), Some(Cell::Null))
    }

    pub fn integer(&self, column: usize) -> Result<i64> {
        let Some(Cell::Integer(integer)) = self.0.get(column) else { bail!("column {column} is not an integer") };
        Ok(*integer)
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        let Some(Cell::Text(text)) = self.0.get(column) else { bail!("column {column} is not text") };
        Ok(text)
    }
}

/// The database undid a statement because of a duplicate key or a deadlock.
#[derive(Debug, thiserror::Error)]
#[error("the statement conflicted with another")]
pub struct Conflict;

/// One connection, which prepares each statement once.
#[async_trait]
pub trait Session: Send {
    /// Runs statements that take no parameters, unprepared.
    async fn script(&mut self, sql: &str) -> Result<()>;

    async fn query(&mut self, statement: &'static Statement, params: &[Param<'_>]) -> Result<Vec<Row>>;

    /// Passes many rows to one statement: as an array a column on PostgreSQL, as JSON on MySQL.
    async fn insert(&mut self, statement: &'static Statement, rows: &[Vec<Param<'_>>]) -> Result<()>;
}

pub type Pool = deadpool::managed::Pool<Database>;

#[derive(Clone)]
pub struct Database {
    pub url: Url,
    pub dialect: Dialect,
}

impl std::str::FromStr for Database {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let url: Url = text.parse()?;
        let dialect = match url.scheme() {
            "postgres" | "postgresql" => Dialect::Postgres,
            "mysql" => Dialect::MySql,
            other => bail!("the peers run on postgres:// and mysql:// databases, not on {other}://"),
        };
        Ok(Self { url, dialect })
    }
}

impl Database {
    pub async fn connect(&self) -> Result<Box<dyn Session>> {
        let connected = match self.dialect {
            Dialect::Postgres => postgres::connect(&self.url).await,
            Dialect::MySql => mysql::connect(&self.url).await,
        };
        let mut session = connected.context("could not connect to the database")?;
        session.script(statements::SESSION.text(self.dialect)).await?;
        Ok(session)
    }

    /// Opens every connection now, so that none is opened on the clock.
    pub async fn pool(&self, size: usize) -> Result<Pool> {
        let pool = Pool::builder(self.clone()).max_size(size).queue_mode(QueueMode::Lifo).build()?;
        futures_util::future::try_join_all((0..size).map(|_| borrow(&pool))).await?;
        Ok(pool)
    }
}

pub async fn borrow(pool: &Pool) -> Result<deadpool::managed::Object<Database>> {
    pool.get().await.map_err(|error| anyhow::anyhow!("{error:#}"))
}

impl Manager for Database {
    type Type = Box<dyn Session>;
    type Error = anyhow::Error;

    async fn create(&self) -> Result<Self::Type> {
        self.connect().await
    }

    /// A check would cost every order a round trip, and a broken connection fails the trial anyway.
    async fn recycle(&self, _: &mut Self::Type, _: &Metrics) -> RecycleResult<anyhow::Error> {
        Ok(())
    }
}
