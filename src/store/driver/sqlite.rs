//! The SQLite adapter. A file of several statements runs as one transaction, as a routine would.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{Manager, Metrics, RecycleResult};
use parking_lot::Mutex;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Error, ErrorCode, InterruptHandle, TransactionBehavior};

use super::pool::{Adapter, PoolOptions, Sql};
use super::{Cell, Dialect, Param, Reply, SqlRunner};
use crate::domain::SlotHasher;
use crate::store::settings::{BadSetting, Endpoint};
use crate::store::{Result, StoreError};

/// SQLite has no queue for its write lock, and its own retries back off so far that a busy writer
/// would starve the others.
const BUSY_PAUSE: Duration = Duration::from_micros(200);
const BUSY_TRIES: i32 = 4000;

struct Sqlite(PathBuf);

pub(super) fn open(endpoint: &Endpoint, options: PoolOptions) -> Result<Arc<dyn SqlRunner>, BadSetting> {
    if endpoint.url.is_empty() || endpoint.url.ends_with(":memory:") {
        return Err(BadSetting::Url("must name a file, as in sqlite://data/normal.db".into()));
    }
    options.build(Sqlite(endpoint.url.clone().into()), 1)
}

impl Manager for Sqlite {
    type Type = Arc<Mutex<Connection>>;
    type Error = StoreError;

    async fn create(&self) -> Result<Self::Type> {
        let path = self.0.clone();
        blocking(move || {
            let mut connection = Connection::open(path)?;
            connection.set_prepared_statement_cache_capacity(64);
            connection.busy_handler(Some(|tries| {
                std::thread::sleep(BUSY_PAUSE);
                tries < BUSY_TRIES
            }))?;
            connection.execute_batch(&Dialect::Sqlite.file("session"))?;
            Ok(Arc::new(Mutex::new(connection)))
        })
        .await
        .map_err(StoreError::of_a_read)
    }

    async fn recycle(&self, _: &mut Self::Type, _: &Metrics) -> RecycleResult<StoreError> {
        Ok(())
    }
}

impl Adapter for Sqlite {
    const FOLLOWER_MIN: Option<usize> = None;

    async fn run(connection: &mut Self::Type, sql: &Sql, params: &[Param<'_>]) -> Result<Reply> {
        let connection = connection.clone();
        let sql = sql.text.clone();
        let values = values(params);
        let mut running = RunningStatement(Some(connection.lock().get_interrupt_handle()));
        let reply = blocking(move || run(&mut connection.lock(), &sql, &values)).await;
        running.0 = None;
        reply
    }

    async fn run_script(connection: &mut Self::Type, script: &str) -> Result<u64> {
        let connection = connection.clone();
        let script = script.to_owned();
        blocking(move || {
            let connection = connection.lock();
            connection.create_scalar_function("hotrow_hash", 2, FunctionFlags::SQLITE_DETERMINISTIC, |call| {
                Ok(SlotHasher::new(call.get_raw(0).as_str()?).hash(call.get_raw(1).as_str()?))
            })?;
            connection.execute_batch(&script)?;
            Ok(connection.changes())
        })
        .await
    }
}

/// Ends a statement that has been given up on, as a server's time limit would.
struct RunningStatement(Option<InterruptHandle>);

impl Drop for RunningStatement {
    fn drop(&mut self) {
        if let Some(handle) = &self.0 {
            handle.interrupt();
        }
    }
}

pub(super) fn values(params: &[Param]) -> Vec<Value> {
    let value = |param: &Param| match param {
        Param::Int(number) => Value::from(*number),
        Param::Text(text) => Value::from(text.map(String::from)),
        Param::Table(table) => Value::from(table.json()),
        Param::Nested(table) => Value::from(table.json()),
    };
    params.iter().map(value).collect()
}

pub(super) fn run(connection: &mut Connection, sql: &str, values: &[Value]) -> Result<Reply> {
    let statements: Vec<_> = sql.split(';').collect();
    if let [only] = statements[..] {
        return run_one(connection, only, values);
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut last = Reply::default();
    for statement in statements {
        last = run_one(&transaction, statement, values)?;
    }
    transaction.commit()?;
    Ok(last)
}

fn run_one(connection: &Connection, sql: &str, values: &[Value]) -> Result<Reply> {
    let mut statement = connection.prepare_cached(sql)?;
    for (number, value) in (1..).zip(values) {
        if let Some(index) = statement.parameter_index(&format!("${number}"))? {
            statement.raw_bind_parameter(index, value)?;
        }
    }
    let width = statement.column_count();
    let mut found = statement.raw_query();
    let mut rows = vec![];
    while let Some(row) = found.next()? {
        let cell = |index| match row.get_ref(index)? {
            ValueRef::Null => Ok(Cell::Null),
            ValueRef::Integer(number) => Ok(Cell::Int(number)),
            ValueRef::Text(bytes) => Ok(Cell::utf8(bytes)),
            _ => Ok(Cell::Unreadable),
        };
        rows.push((0..width).map(cell).collect::<Result<Vec<_>>>()?.into_iter());
    }
    Ok(Reply { rows, affected: connection.changes() })
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Unknown(error.to_string()))?
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation) => Self::Conflict,
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::DiskFull) => Self::Full(error.to_string()),
            Some(ErrorCode::DatabaseCorrupt) => Self::Corrupt(error.to_string()),
            Some(ErrorCode::SystemIoFailure) => Self::Unknown(error.to_string()),
            _ => Self::Rejected(error.to_string()),
        }
    }
}
