//! The databases. A [`Store`] is one of them, and [`Stores`] finds the one that owns an item.
//!
//! | Module | Job |
//! |---|---|
//! | `routing` | All of a deployment's stores: finding an item's owner or an order's item, and creating and deleting items |
//! | `setup` | What a store must pass before its first use |
//! | `commit`, `query`, `moves`, `registry` | The statements, by purpose |
//! | `coalesce` | Lets the small statements of many items share a round trip |
//! | `rows` | Each table's columns |
//! | `driver` | The SQL files, the pool and the three adapters. Nothing else knows a driver |
//!
//! Every statement is one round trip and its own transaction, so no lock is ever held while a client
//! is slow, paused or gone.

mod audit;
mod coalesce;
mod commit;
mod driver;
mod error;
mod moves;
mod query;
mod registry;
mod routing;
mod rows;
mod settings;
mod setup;
mod write_faults;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::time::Instant;

pub use audit::{AuditError, AuditStep, Auditor, Finding};
pub use commit::{COALESCED_ORDERS_MAX, COMMIT_WINDOW, CommitOptions, Committed, Contention};
pub use driver::Dialect;
#[cfg(test)]
pub(crate) use driver::simulated;
pub use error::{SetupError, StoreError};
pub use moves::{CopyPage, PurgeCursor};
pub use query::{
    DueHold, DueHoldPage, DueHoldQuery, HoldPosition, HotRow, OrderFilter, OrderPage, OrderSummary, ROWS_PER_PAGE,
    Wanted,
};
pub use registry::{Heat, IdSpan, InstanceReport, REPORT_EVERY, WorkerLease, system_time};
pub use routing::{
    FoundOrder, FoundPage, ItemPage, NORMAL, OrderKey, OrderVisitor, Owned, Stores, create_items, delete_item,
    find_order, find_orders, finish_deletions, walk_item, walk_orders,
};
pub use rows::declared_tables;
pub use settings::{Durability, StoreSettings, Tls};
pub use setup::{Migrate, NeedsHotrow, SCHEMA_VERSION, migration_script};

use crate::domain::{Batch, ItemId, Snapshot, StoreName, Timestamp};
use driver::{Param, PoolShare, Reply, SqlRunner, Statement};
use write_faults::WriteFaults;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// One database. A sale uses [`Self::read`] and [`Self::commit`]. The other statements are grouped
/// by their subject, as in `store.ledger().page(..)`.
pub struct Store {
    name: StoreName,
    dialect: Dialect,
    durability: Durability,
    database: Arc<dyn SqlRunner>,
    /// Lists, feeds and reports run here. The sale has the whole pool.
    lists: PoolShare,
    /// The pages of items with many due holds.
    backlogs: PoolShare,
    reader: query::SnapshotReader,
    committer: commit::Committer,
    /// Whether its schema, identity and durability have been checked. Nothing runs before that.
    verified: AtomicBool,
    healthy: AtomicBool,
    up: AtomicBool,
    write_faults: WriteFaults,
    hot_rows: query::HotRows,
}

impl Store {
    fn new(name: &StoreName, database: Arc<dyn SqlRunner>, dialect: Dialect, settings: &StoreSettings) -> Self {
        let lists = PoolShare::new(&database, settings, 4);
        Self {
            name: name.clone(),
            dialect,
            durability: settings.durability,
            backlogs: PoolShare::new(&database, settings, 8),
            reader: query::SnapshotReader::new(&database, &lists, settings),
            lists,
            committer: commit::Committer::new(&database, settings),
            hot_rows: query::HotRows::new(&database, settings),
            database,
            verified: AtomicBool::new(false),
            healthy: AtomicBool::new(false),
            up: AtomicBool::new(false),
            write_faults: WriteFaults::default(),
        }
    }

    pub fn name(&self) -> &StoreName {
        &self.name
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The fewest orders that are worth a second commit in flight, if any number is.
    pub fn follower_min(&self) -> Option<usize> {
        self.database.follower_min()
    }

    /// As of the last [`Stores::probe`].
    pub fn is_healthy(&self) -> bool {
        self.healthy.load(Relaxed)
    }

    /// Whether it answered then, and had not lately run out of space or left a commit hanging.
    pub fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    /// This store's row for the item, whatever its placement.
    pub async fn read(&self, item: &ItemId, wanted: &Arc<Wanted>) -> Result<Option<Snapshot>> {
        self.check_verified()?;
        // On MariaDB a READ needs a temporary table, and so is the first to meet a full disk.
        self.reader.read(item, wanted).await.inspect_err(|error| self.write_faults.note_error(error))
    }

    /// Writes all of the batch or, if one of its guards fails, none of it.
    pub async fn commit(&self, batch: &Arc<Batch>, options: &CommitOptions) -> Result<Committed> {
        self.check_verified()?;
        let sent_at = Instant::now();
        let committed = self.committer.commit(batch, options).await;
        self.write_faults.note_commit(&committed, sent_at.elapsed());
        committed
    }

    pub async fn clock(&self) -> Result<Timestamp> {
        self.query_for_sale(Statement::Clock, &[]).await?.one()
    }

    pub fn items(&self) -> query::Items<'_> {
        query::Items(self)
    }

    pub fn orders(&self) -> query::Orders<'_> {
        query::Orders(self)
    }

    pub fn holds(&self) -> query::Holds<'_> {
        query::Holds(self)
    }

    pub fn standings(&self) -> query::Standings<'_> {
        query::Standings(self)
    }

    pub fn adjustments(&self) -> query::Adjustments<'_> {
        query::Adjustments(self)
    }

    pub fn ledger(&self) -> query::Ledger<'_> {
        query::Ledger(self)
    }

    pub fn placements(&self) -> moves::Placements<'_> {
        moves::Placements(self)
    }

    pub fn copies(&self) -> moves::Copies<'_> {
        moves::Copies(self)
    }

    /// Used in `normal` only.
    pub fn registry(&self) -> registry::Registry<'_> {
        registry::Registry(self)
    }

    fn check_verified(&self) -> Result<()> {
        if !self.verified.load(Relaxed) {
            return Err(StoreError::Unavailable("it has not been reachable since this process started".into()));
        }
        Ok(())
    }

    async fn execute(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply> {
        self.check_verified()?;
        self.database.run(statement, params).await.inspect_err(|error| self.write_faults.note_error(error))
    }

    /// A read that any number of clients may ask for at once.
    async fn query(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply> {
        self.check_verified()?;
        self.lists.run(statement, params).await.map_err(StoreError::of_a_read)
    }

    /// A read that a lane or a background task waits for.
    async fn query_for_sale(&self, statement: Statement, params: &[Param<'_>]) -> Result<Reply> {
        self.execute(statement, params).await.map_err(StoreError::of_a_read)
    }
}
