//! A store for simulations: the real SQLite statements in memory, on tokio's paused clock, behind a
//! network whose delays and faults come from a seed.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rusqlite::Connection;
use rusqlite::types::Value;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{Dialect, MigrationProgress, MigrationStep, Param, Reply, SqlRunner, Statement, sqlite};
use crate::domain::SlotHasher;
use crate::store::{Durability, Migrate, NORMAL, Result, Store, StoreError, StoreSettings, Stores, migration_script};

type Observer = Box<dyn Fn(&Connection) + Send + Sync>;

pub struct SimulatedServer {
    connection: Mutex<Connection>,
    random: Mutex<StdRng>,
    started: Instant,
    hasher: SlotHasher,
    after_write: Observer,
    /// Faults in a thousand reads and commits.
    pub fault_rate: Mutex<u32>,
    /// The name of a statement whose next run panics, as a bug would.
    pub panic_at: Mutex<Option<&'static str>>,
}

impl SimulatedServer {
    /// Odd seeds cut the slots' hashes to four bits, so that they collide all the time.
    /// `sabotage` is SQL that runs after the schema, to show that a simulation can fail.
    pub fn new(seed: u64, sabotage: &str, after_write: Observer) -> Arc<Self> {
        let connection = Connection::open_in_memory().unwrap();
        let clock = "DROP VIEW hotrow_clock; CREATE TABLE hotrow_clock AS SELECT 0 AS now;";
        connection
            .execute_batch(
                &[&migration_script(Dialect::Sqlite, &NORMAL.parse().unwrap(), 0).unwrap(), clock, sabotage].concat(),
            )
            .unwrap();
        connection.set_prepared_statement_cache_capacity(64);
        let hasher = SlotHasher::new("simulated");
        Arc::new(Self {
            connection: Mutex::new(connection),
            random: Mutex::new(StdRng::seed_from_u64(seed)),
            started: Instant::now(),
            hasher: if seed.is_multiple_of(2) { hasher } else { hasher.cut_to(4) },
            after_write,
            fault_rate: Mutex::new(0),
            panic_at: Mutex::new(None),
        })
    }

    /// One process's view. Once `killed`, it sends nothing more and hears nothing more.
    pub async fn connect(self: &Arc<Self>, killed: CancellationToken) -> Arc<Stores> {
        let settings = StoreSettings { durability: Durability::Relaxed, ..StoreSettings::default() };
        let network = Arc::new(Network { server: self.clone(), killed });
        let store = Store::new(&NORMAL.parse().unwrap(), network, Dialect::Sqlite, &settings);
        let mut stores = Stores::verify(vec![Arc::new(store)], Migrate::Never).await.unwrap();
        stores.hasher = self.hasher.clone();
        Arc::new(stores)
    }

    fn execute(&self, statement: Statement, values: &[Value]) -> Result<Reply> {
        let mut connection = self.connection.lock();
        connection.execute("UPDATE hotrow_clock SET now = ?", [self.started.elapsed().as_micros() as i64])?;
        let reply = sqlite::run(&mut connection, &Dialect::Sqlite.file(statement.into()), values)?;
        if matches!(statement, Statement::Commit | Statement::InsertItems) {
            (self.after_write)(&connection);
        }
        Ok(reply)
    }

    fn delay(&self, milliseconds_max: u64) -> Duration {
        Duration::from_millis(self.random.lock().random_range(0..=milliseconds_max))
    }
}

struct Network {
    server: Arc<SimulatedServer>,
    killed: CancellationToken,
}

#[async_trait]
impl SqlRunner for Network {
    async fn run(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply> {
        let server = self.server.clone();
        let values = sqlite::values(params);
        let fault = {
            let mut random = server.random.lock();
            random.random_ratio(*server.fault_rate.lock(), 1000).then(|| random.random_range(0..4))
        };
        if self.killed.is_cancelled() {
            return std::future::pending().await;
        }
        sleep(server.delay(4)).await;
        assert!(server.panic_at.lock().take_if(|name| *name == <&str>::from(statement)).is_none(), "a planted bug");
        let lost = StoreError::Unknown("the connection was lost".into());
        let result = match (statement, fault) {
            (Statement::Read, Some(_)) | (Statement::Commit, Some(0)) => Err(lost),
            (Statement::Commit, Some(1)) => Err(StoreError::Conflict),
            (Statement::Commit, Some(2)) => server.execute(statement, &values).and(Err(lost)),
            (Statement::Commit, Some(_)) => {
                // It arrives soon or, half of the time, after its deadline.
                let late = server.delay(40).max(server.delay(1) * 2500);
                let server = server.clone();
                tokio::spawn(async move {
                    sleep(late).await;
                    drop(server.execute(statement, &values))
                });
                Err(lost)
            }
            _ => server.execute(statement, &values),
        };
        sleep(server.delay(4)).await;
        result
    }

    async fn migrate(&self, _: &[MigrationStep], _: &mut MigrationProgress<'_>) -> Result<()> {
        unreachable!("the server starts with its schema")
    }

    /// Low, so that short runs have followers. One that arrives before its leader fails, where on a real
    /// server it would wait.
    fn follower_min(&self) -> Option<usize> {
        Some(17)
    }
}
