//! A part of a store's pool, so that a crowd of readers leaves the sale its connections.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{Param, Reply, SqlRunner, Statement};
use crate::store::{Result, StoreError, StoreSettings};

#[derive(Clone)]
pub(in crate::store) struct PoolShare {
    database: Arc<dyn SqlRunner>,
    connections: Arc<Semaphore>,
    wait_max: Duration,
}

impl PoolShare {
    /// `parts` such shares would make the whole pool. Each has at least one connection.
    pub fn new(database: &Arc<dyn SqlRunner>, settings: &StoreSettings, parts: usize) -> Self {
        let connections = Arc::new(Semaphore::new(settings.pool_size.get().div_ceil(parts)));
        Self { database: database.clone(), connections, wait_max: settings.timeout }
    }

    pub async fn run(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply> {
        let Ok(_permit) = timeout(self.wait_max, self.connections.acquire()).await else {
            return Err(StoreError::Unavailable("every connection for this kind of read is busy".into()));
        };
        self.database.run(statement, params).await
    }
}
