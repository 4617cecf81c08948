//! COMMIT: a batch, guarded, in one round trip.

mod params;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::coalesce::{Coalescer, GroupStatement};
use super::driver::{SqlRunner, Statement};
use super::rows::columns;
use super::{Result, StoreError, StoreSettings};
use crate::domain::{Batch, Counters, ItemNumber, OrderId};
use params::Writes;

/// How long after its snapshot a batch may still reach the hot row. It bounds how late a commit
/// whose connection was lost can land.
pub const COMMIT_WINDOW: Duration = Duration::from_secs(2);
/// A batch with more orders than this is worth a transaction of its own.
pub const COALESCED_ORDERS_MAX: usize = 16;

/// The item as a batch left it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub item: ItemNumber,
    pub version: i64,
    pub counters: Counters,
    /// The batch's new orders that were skipped, if any.
    pub repeats: Option<Vec<OrderId>>,
}

columns!(Committed { item, version, counters, repeats });

#[derive(Clone, Debug)]
pub struct CommitOptions {
    pub contention: Contention,
    /// Whether to go on without an order that another instance has placed meanwhile, with the same buyer,
    /// key and quantity. A small batch shares its commit, and fails instead. Not for an item with variants,
    /// whose counters would keep the skipped units.
    pub skips_repeats: bool,
    /// The new orders of a batch that must commit first. This one waits for it, and fails if it has not.
    pub follows: Option<RangeInclusive<OrderId>>,
}

impl From<Contention> for CommitOptions {
    fn from(contention: Contention) -> Self {
        Self { contention, skips_repeats: false, follows: None }
    }
}

/// What the lane knows of the item's other writers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contention {
    /// None has been seen lately. The orders go in by id, which appends to the primary key.
    SoleWriter,
    /// The orders go in by slot, as theirs do, so that no two writers deadlock.
    OtherWriters,
    /// One held the hot row for longer than the last commit would wait.
    RowLocked,
}

pub(super) struct Committer {
    database: Arc<dyn SqlRunner>,
    coalescer: Arc<Coalescer<SharedCommit>>,
    /// Items whose rows are locked queue here, so that they can never fill the pool.
    lock_waiters: Semaphore,
}

impl Committer {
    pub fn new(database: &Arc<dyn SqlRunner>, settings: &StoreSettings) -> Self {
        Self {
            database: database.clone(),
            coalescer: Coalescer::new(SharedCommit(database.clone()), settings),
            lock_waiters: Semaphore::new(settings.pool_size.get().div_ceil(2)),
        }
    }

    pub async fn commit(&self, batch: &Arc<Batch>, options: &CommitOptions) -> Result<Committed> {
        let mut row_is_locked = options.contention == Contention::RowLocked;
        let is_small = batch.placed.len() + batch.changed.len() <= COALESCED_ORDERS_MAX;
        if is_small && !row_is_locked && options.follows.is_none() {
            match self.coalescer.submit(batch.clone()).await? {
                SharedOutcome::Committed(committed) => return Ok(committed),
                SharedOutcome::RowLocked => row_is_locked = true,
                SharedOutcome::GroupFailed => {}
            }
        }
        let mut _permit = None;
        if row_is_locked {
            let permit = tokio::time::timeout(COMMIT_WINDOW / 2, self.lock_waiters.acquire());
            _permit = Some(permit.await.map_err(|_| StoreError::Locked)?);
        }
        let mut committed = run(&*self.database, &Writes::new(std::slice::from_ref(batch), Some(options))).await?;
        committed.pop().ok_or_else(|| StoreError::Unknown("the commit returned no row".into()))
    }
}

/// One transaction for the small batches of many items. It waits for no hot row.
struct SharedCommit(Arc<dyn SqlRunner>);

#[derive(Clone)]
enum SharedOutcome {
    Committed(Committed),
    /// The batch was left out, because someone else holds its hot row.
    RowLocked,
    /// The transaction failed, through no known fault of this batch.
    GroupFailed,
}

impl GroupStatement for SharedCommit {
    type Request = Arc<Batch>;
    type Answer = SharedOutcome;

    async fn run(&self, batches: &[Arc<Batch>]) -> Result<Vec<SharedOutcome>> {
        let mut committed = match run(&*self.0, &Writes::new(batches, None)).await {
            Ok(committed) => committed,
            Err(StoreError::Locked) if batches.len() == 1 => vec![],
            Err(StoreError::Conflict | StoreError::Locked | StoreError::Rejected(_)) if batches.len() > 1 => {
                return Ok(vec![SharedOutcome::GroupFailed; batches.len()]);
            }
            Err(error) => return Err(error),
        };
        committed.sort_unstable_by_key(|committed| committed.item);
        let outcome = |batch: &Arc<Batch>| match committed.binary_search_by_key(&batch.item, |committed| committed.item)
        {
            Ok(position) => SharedOutcome::Committed(committed[position].clone()),
            Err(_) => SharedOutcome::RowLocked,
        };
        Ok(batches.iter().map(outcome).collect())
    }
}

async fn run(database: &dyn SqlRunner, writes: &Writes<'_>) -> Result<Vec<Committed>> {
    let reply = database.run(Statement::Commit, &writes.params()).await?;
    // The transaction has committed, so a row that cannot be read must not pass for a rollback.
    reply.all().map_err(|error| StoreError::Unknown(error.to_string()))
}
