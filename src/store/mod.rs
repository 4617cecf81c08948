//! The databases. A [`Store`] is one of them, and [`Stores`] finds the one that owns an item.
//!
//! Everything here is written once, over a narrow trait that runs a named statement. Only the three
//! adapters know a driver. Every statement is one round trip and its own transaction, so no lock is
//! ever held while a client is slow, paused or gone.

mod audit;
mod convoy;
mod create;
mod error;
mod hosts;
mod instances;
mod moves;
mod mysql;
mod pages;
mod pool;
mod postgres;
mod read;
mod routing;
mod rows;
mod settings;
mod setup;
#[cfg(test)]
pub(crate) mod simulated;
mod sql;
mod sqlite;
mod value;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use error::{SetupError, StoreError};
pub use instances::{Heat, Ids, Instance, Report, system_time};
pub use moves::{CopyPage, MoveInFlight, PurgeCursor};
pub use pages::{Hold, OrderFilter, PAGE_MAX};
pub use read::Wanted;
pub use routing::{NORMAL, Owned, Stores};
pub use settings::{Durability, StoreSettings, Tls};
pub use setup::{Migrate, SCHEMA_VERSION};
pub use sql::Dialect;
pub use write::{COMMIT_WINDOW, Committed, Company};

use crate::domain::{StoreName, Timestamp};
use crate::metrics::Metrics;
use pool::Database;
use sql::Statement;
use value::{Param, Reply};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

pub struct Store {
    name: StoreName,
    dialect: Dialect,
    durability: Durability,
    database: Arc<dyn Database>,
    reads: read::Reads,
    writes: write::Writes,
    /// Whether its schema, identity and durability have been checked. Nothing runs before that.
    verified: AtomicBool,
    healthy: AtomicBool,
}

impl Store {
    /// Connects on first use.
    fn new(name: &StoreName, settings: &StoreSettings, metrics: &Arc<Metrics>) -> Result<Self, SetupError> {
        // Such a password ends up in other parts of the URL, which a driver's message would quote.
        let after_host = settings.url.split_once("://").and_then(|(_, rest)| rest.split_once(['/', '?', '#']));
        let invalid = |reason: String| match after_host {
            Some((_, rest)) if rest.contains('@') && reason.starts_with("url") => SetupError::new(
                name,
                "url: is not valid; percent-encode a password's / ? # and @, or use password_file",
            ),
            _ => SetupError::new(name, reason),
        };
        let endpoint = settings.endpoint().map_err(invalid)?;
        let pool = pool::Options { name: name.clone(), settings, dialect: endpoint.dialect, metrics };
        let database = match endpoint.dialect {
            Dialect::Postgres => postgres::open(&endpoint, pool),
            Dialect::Mysql => mysql::open(&endpoint, pool),
            Dialect::Sqlite => sqlite::open(&endpoint, pool),
        }
        .map_err(invalid)?;
        Ok(Self::over(database, name, endpoint.dialect, settings))
    }

    fn over(database: Arc<dyn Database>, name: &StoreName, dialect: Dialect, settings: &StoreSettings) -> Self {
        Self {
            name: name.clone(),
            dialect,
            durability: settings.durability,
            reads: read::Reads::new(&database, settings),
            writes: write::Writes::new(&database, settings),
            database,
            verified: AtomicBool::new(false),
            healthy: AtomicBool::new(false),
        }
    }

    pub fn name(&self) -> &StoreName {
        &self.name
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// As of the last [`Stores::probe`].
    pub fn is_healthy(&self) -> bool {
        self.healthy.load(Relaxed)
    }

    pub async fn clock(&self) -> Result<Timestamp> {
        self.query(Statement::Clock, &[]).await?.only()?.get()
    }

    fn check_verified(&self) -> Result<()> {
        let unverified = || StoreError::Unavailable("it has not been reachable since this process started".into());
        self.verified.load(Relaxed).then_some(()).ok_or_else(unverified)
    }

    async fn execute(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply> {
        self.check_verified()?;
        self.database.run(statement, params).await
    }

    async fn query(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply> {
        self.execute(statement, params).await.map_err(StoreError::of_a_read)
    }
}
