//! Runs a named statement on one of three engines.

mod hosts;
mod mysql;
mod pool;
mod postgres;
mod share;
#[cfg(test)]
pub mod simulated;
mod sqlite;
mod statement;
mod value;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub(super) use share::PoolShare;
pub use statement::Dialect;
pub(super) use statement::{MYSQL_DELIMITER, SQL, Statement};
pub(super) use value::{Cell, Column, NestedTable, Param, Reply, Row, Table};

use super::settings::BadSetting;
use super::{Result, StoreError, StoreSettings};
use crate::domain::StoreName;
use crate::metrics::Metrics;

/// How long the server goes on with a statement that hotrow has given up on. Without a limit, each retry
/// on a struggling server would add one more statement to it.
const ABANDONED_GRACE: Duration = Duration::from_secs(1);

#[async_trait]
pub(super) trait SqlRunner: Send + Sync {
    /// Runs one statement as a transaction of its own, and returns only once that has committed.
    async fn run(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply>;

    /// Runs the steps on one connection, and then closes it. `progress` is told of each step or page
    /// before it starts, and of how many rows the pages have written.
    async fn migrate(&self, steps: &[MigrationStep], progress: &mut MigrationProgress<'_>) -> Result<()>;

    /// The fewest orders that are worth a commit which starts before the one ahead of it has ended.
    /// `None` if only one transaction can write at a time.
    fn follower_min(&self) -> Option<usize>;
}

pub(super) struct MigrationStep {
    pub name: &'static str,
    pub script: String,
    /// Whether it is run again and again, until its last statement writes no row.
    pub is_paged: bool,
}

pub(super) type MigrationProgress<'a> = dyn FnMut(&MigrationStep, u64) + Send + 'a;

/// Connects on first use.
pub(super) fn open(
    name: &StoreName,
    settings: &StoreSettings,
    metrics: &Metrics,
) -> Result<Arc<dyn SqlRunner>, BadSetting> {
    let endpoint = settings.endpoint()?;
    let options = pool::PoolOptions { name, settings, dialect: endpoint.dialect, metrics };
    match endpoint.dialect {
        Dialect::Postgres => postgres::open(&endpoint, options),
        Dialect::Mysql => mysql::open(&endpoint, options),
        Dialect::Sqlite => sqlite::open(&endpoint, options),
    }
}

/// Work that is given up on may still take effect, so its outcome is unknown.
pub(super) async fn within<T>(timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    match tokio::time::timeout(timeout, work).await {
        Ok(result) => result,
        Err(_) => Err(StoreError::Unknown(format!("timed out after {timeout:?}"))),
    }
}
