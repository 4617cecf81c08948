//! The trait that an adapter implements, and the pool, time-outs and distrust that all of them share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use deadpool::Runtime;
use deadpool::managed::{Manager, Object, Pool, PoolError, QueueMode, TimeoutType};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use strum::VariantArray;

use super::{ABANDONED_GRACE, Dialect, MigrationProgress, MigrationStep, Param, Reply, SqlRunner, Statement, within};
use crate::domain::StoreName;
use crate::metrics::Metrics;
use crate::store::settings::BadSetting;
use crate::store::{Result, StoreError, StoreSettings};

/// One engine's driver.
pub(super) trait Adapter: Manager<Error = StoreError> + 'static {
    /// See [`SqlRunner::follower_min`].
    const FOLLOWER_MIN: Option<usize>;

    /// Turns a statement's file into what the driver takes.
    fn translate(sql: String) -> String {
        sql
    }

    /// Runs one statement as a transaction of its own, and returns only once that has committed.
    fn run(connection: &mut Self::Type, sql: &Sql, params: &[Param]) -> impl Future<Output = Result<Reply>> + Send;

    /// Runs statements without parameters, and returns how many rows the last one wrote.
    fn run_script(connection: &mut Self::Type, script: &str) -> impl Future<Output = Result<u64>> + Send;
}

/// A statement as one adapter runs it.
pub(super) struct Sql {
    pub statement: Statement,
    pub text: Arc<str>,
}

impl Sql {
    pub fn new<A: Adapter>(dialect: Dialect, statement: Statement) -> Self {
        Self { statement, text: A::translate(dialect.file(statement.into())).into() }
    }
}

pub(super) struct PoolOptions<'a> {
    pub name: &'a StoreName,
    pub settings: &'a StoreSettings,
    pub dialect: Dialect,
    pub metrics: &'a Metrics,
}

impl PoolOptions<'_> {
    /// When the server is to end a statement by itself.
    pub fn server_timeout(&self) -> Duration {
        self.settings.timeout + ABANDONED_GRACE
    }

    pub fn build<A: Adapter>(self, adapter: A, hosts: usize) -> Result<Arc<dyn SqlRunner>, BadSetting> {
        let pool = Pool::builder(adapter)
            .max_size(self.settings.pool_size.get())
            // The connection used last has the warmest caches.
            .queue_mode(QueueMode::Lifo)
            .wait_timeout(Some(self.settings.timeout))
            .create_timeout(Some(self.settings.connect_timeout * hosts as u32))
            .recycle_timeout(Some(self.settings.connect_timeout))
            .runtime(Runtime::Tokio1)
            .build()
            .map_err(|error| BadSetting::Other(error.to_string()))?;
        let with_counter = |&statement: &Statement| {
            (Sql::new::<A>(self.dialect, statement), self.metrics.statements(self.name, statement.into()))
        };
        Ok(Arc::new(Pooled {
            pool,
            statements: Statement::VARIANTS.iter().map(with_counter).collect(),
            waits: self.metrics.pool_waits(self.name),
            timeout: self.settings.timeout,
        }))
    }
}

struct Pooled<A: Adapter> {
    pool: Pool<A>,
    statements: Vec<(Sql, Counter)>,
    waits: Histogram,
    timeout: Duration,
}

impl<A: Adapter> Pooled<A> {
    fn close_idle_connections(&self) {
        drop(self.pool.retain(|_, _| false));
    }

    async fn borrow(&self) -> Result<Borrowed<A>> {
        let asked = Instant::now();
        let connection = self.pool.get().await;
        self.waits.observe(asked.elapsed().as_secs_f64());
        connection.map(|connection| Borrowed(Some(connection))).map_err(|error| match error {
            PoolError::Backend(error) => error,
            PoolError::Timeout(TimeoutType::Wait) => StoreError::Unavailable("every connection is busy".into()),
            _ => StoreError::Unavailable("connecting timed out".into()),
        })
    }
}

#[async_trait]
impl<A: Adapter> SqlRunner for Pooled<A> {
    async fn run(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply> {
        let (sql, count) = &self.statements[statement as usize];
        let mut borrowed = self.borrow().await?;
        count.inc();
        // Never a cancel request: PostgreSQL reports a commit that is cancelled while it waits for a
        // standby as a success.
        let result = within(self.timeout, async { Ok(A::run(borrowed.connection(), sql, params).await) }).await;
        let result = match result {
            Ok(answered) => answered,
            Err(timed_out) => {
                // A slow statement says nothing of the other connections, unless it only reads the clock.
                if statement == Statement::Clock {
                    self.close_idle_connections();
                }
                return Err(timed_out);
            }
        };
        match result {
            // What took this connection has likely taken the idle ones too.
            Err(StoreError::Unknown(_) | StoreError::Unavailable(_)) => self.close_idle_connections(),
            _ => borrowed.give_back(),
        }
        result
    }

    async fn migrate(&self, steps: &[MigrationStep], progress: &mut MigrationProgress<'_>) -> Result<()> {
        let mut borrowed = self.borrow().await?;
        let mut rows = 0;
        for step in steps {
            loop {
                progress(step, rows);
                let written = A::run_script(borrowed.connection(), &step.script).await?;
                if !step.is_paged || written == 0 {
                    break;
                }
                rows += written;
            }
        }
        Ok(())
    }

    fn follower_min(&self) -> Option<usize> {
        A::FOLLOWER_MIN
    }
}

/// A connection that is closed unless it is given back. One whose statement was dropped half way may
/// still run and commit it, and must not reach the next borrower.
struct Borrowed<A: Adapter>(Option<Object<A>>);

impl<A: Adapter> Borrowed<A> {
    fn connection(&mut self) -> &mut A::Type {
        self.0.as_mut().expect("it holds its connection until it is dropped")
    }

    fn give_back(mut self) {
        self.0 = None;
    }
}

impl<A: Adapter> Drop for Borrowed<A> {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}
