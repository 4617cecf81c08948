//! Runs a named statement on one of three engines.

mod hosts;
mod mysql;
mod pool;
mod postgres;
#[cfg(test)]
pub mod simulated;
mod sqlite;
mod statement;
mod value;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use statement::Dialect;
pub(super) use statement::{MYSQL_DELIMITER, SQL, Statement};
pub(super) use value::{Cell, Column, Param, Reply, Row, Table};

use super::settings::BadSetting;
use super::{Result, StoreError, StoreSettings};
use crate::domain::StoreName;
use crate::metrics::Metrics;

#[async_trait]
pub(super) trait SqlRunner: Send + Sync {
    /// Runs one statement as a transaction of its own, and returns only once that has committed.
    async fn run(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply>;

    async fn migrate(&self, script: &str) -> Result<()>;
}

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
