//! The trait that an adapter implements, and the pool, time-outs and distrust that all of them share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use deadpool::Runtime;
use deadpool::managed::{Manager, Object, Pool, PoolError, QueueMode, TimeoutType};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use strum::VariantArray;

use super::sql::{Dialect, Statement};
use super::value::{Param, Reply};
use super::{Result, StoreError, StoreSettings};
use crate::domain::StoreName;
use crate::metrics::Metrics;

const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);

/// One engine's driver.
pub(super) trait Adapter: Manager + 'static {
    /// Turns a statement's file into what the driver takes.
    fn translate(sql: String) -> String {
        sql
    }

    fn connect_error(error: Self::Error) -> StoreError;

    /// Runs one statement as a transaction of its own, and returns only once that has committed.
    fn run(connection: &mut Self::Type, sql: &str, params: &[Param]) -> impl Future<Output = Result<Reply>> + Send;

    fn migrate(connection: &mut Self::Type, script: &str) -> impl Future<Output = Result<()>> + Send;
}

#[async_trait]
pub(super) trait Database: Send + Sync {
    async fn run(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply>;
    async fn migrate(&self, script: &str) -> Result<()>;
}

pub(super) struct Options<'a> {
    pub name: StoreName,
    pub settings: &'a StoreSettings,
    pub dialect: Dialect,
    pub metrics: &'a Metrics,
}

impl Options<'_> {
    pub fn pool<A: Adapter>(self, adapter: A, hosts: usize) -> Result<Arc<dyn Database>, String> {
        let pool = Pool::builder(adapter)
            .max_size(self.settings.pool_size.get())
            // The connection used last has the warmest caches.
            .queue_mode(QueueMode::Lifo)
            .wait_timeout(Some(self.settings.timeout))
            .create_timeout(Some(self.settings.connect_timeout * hosts as u32))
            .recycle_timeout(Some(self.settings.connect_timeout))
            .runtime(Runtime::Tokio1)
            .build()
            .map_err(|error| error.to_string())?;
        let statements = Statement::VARIANTS.iter().map(|&statement| {
            let name = statement.into();
            (A::translate(self.dialect.file(name)), self.metrics.statements(&self.name, name))
        });
        let (statements, waits) = (statements.collect(), self.metrics.pool_waits(&self.name));
        Ok(Arc::new(Pooled { pool, statements, waits, timeout: self.settings.timeout }))
    }
}

struct Pooled<A: Adapter> {
    pool: Pool<A>,
    statements: Vec<(String, Counter)>,
    waits: Histogram,
    timeout: Duration,
}

impl<A: Adapter> Pooled<A> {
    async fn borrow(&self) -> Result<Loan<A>> {
        let asked = Instant::now();
        let connection = self.pool.get().await;
        self.waits.observe(asked.elapsed().as_secs_f64());
        connection.map(|connection| Loan(Some(connection))).map_err(|error| match error {
            PoolError::Backend(error) => A::connect_error(error),
            PoolError::Timeout(TimeoutType::Wait) => StoreError::Unavailable("every connection is busy".into()),
            _ => StoreError::Unavailable("connecting timed out".into()),
        })
    }
}

#[async_trait]
impl<A: Adapter> Database for Pooled<A> {
    async fn run(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply> {
        let (sql, count) = &self.statements[statement as usize];
        let mut loan = self.borrow().await?;
        count.inc();
        // Never a cancel request: PostgreSQL reports a commit that is cancelled while it waits for a
        // standby as a success.
        let result = within(self.timeout, A::run(loan.connection(), sql, params)).await;
        match result {
            // What took this connection has likely taken the idle ones too.
            Err(StoreError::Unknown(_) | StoreError::Unavailable(_)) => drop(self.pool.retain(|_, _| false)),
            _ => loan.give_back(),
        }
        result
    }

    async fn migrate(&self, script: &str) -> Result<()> {
        within(MIGRATION_TIMEOUT, A::migrate(self.borrow().await?.connection(), script)).await
    }
}

pub(super) async fn within<T>(timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| StoreError::Unknown(format!("timed out after {timeout:?}"));
    tokio::time::timeout(timeout, work).await.map_err(late)?
}

/// A connection that is closed unless it is given back. One whose statement was dropped half way may
/// still run and commit it, and must not reach the next borrower.
struct Loan<A: Adapter>(Option<Object<A>>);

impl<A: Adapter> Loan<A> {
    fn connection(&mut self) -> &mut A::Type {
        self.0.as_mut().expect("a loan holds its connection until it ends")
    }

    fn give_back(mut self) {
        self.0 = None;
    }
}

impl<A: Adapter> Drop for Loan<A> {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}
