//! COMMIT: a batch, guarded, in one round trip. And the compare-and-set on a placement.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::Semaphore;

use super::convoy::Convoy;
use super::pool::Database;
use super::rows::{self, micros};
use super::sql::Statement;
use super::value::{Columns, Param};
use super::{Result, Store, StoreError, StoreSettings};
use crate::domain::{Batch, Counters, ItemNumber, Stock, StoreName, Transition};

/// How long after its snapshot a batch may still reach the hot row. It bounds how late a commit
/// whose connection was lost can land.
pub const COMMIT_WINDOW: Duration = Duration::from_secs(2);
/// A batch with more orders than this is worth a transaction of its own.
const CONVOY_ORDERS_MAX: usize = 16;

/// The item as a batch left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Committed {
    pub version: i64,
    pub counters: Counters,
}

/// What the lane knows of the item's other writers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    /// None has been seen lately. The orders go in by id, which appends to the primary key.
    Alone,
    /// The orders go in by buyer, as theirs do, so that no two writers deadlock.
    Others,
    /// One held the hot row for longer than the last commit would wait.
    Blocker,
}

enum Trip {
    Committed(Committed),
    /// Someone else holds the hot row.
    RowTaken,
    /// The shared transaction failed, through no known fault of this batch.
    Parted,
}

pub(super) struct Writes {
    convoy: Arc<Convoy<Arc<Batch>, Trip>>,
    /// Items whose rows are locked queue here, so that they can never fill the pool.
    lock_waiters: Semaphore,
}

impl Writes {
    pub fn new(database: &Arc<dyn Database>, settings: &StoreSettings) -> Self {
        let database = database.clone();
        let carry = move |batches: Vec<Arc<Batch>>| {
            let database = database.clone();
            Box::pin(async move { commit_together(&*database, &batches).await }) as _
        };
        let lock_waiters = Semaphore::new(settings.pool_size.get().div_ceil(2));
        Self { convoy: Convoy::new(settings, Box::new(carry)), lock_waiters }
    }
}

impl Store {
    pub async fn commit(&self, batch: &Arc<Batch>, company: Company) -> Result<Committed> {
        self.check_verified()?;
        let mut expect_lock = company == Company::Blocker;
        if !expect_lock && batch.placed.len() + batch.changed.len() <= CONVOY_ORDERS_MAX {
            match self.writes.convoy.ride(batch.clone()).await? {
                Trip::Committed(committed) => return Ok(committed),
                Trip::RowTaken => expect_lock = true,
                Trip::Parted => {}
            }
        }
        let _permit = match expect_lock {
            true => {
                let permit = tokio::time::timeout(COMMIT_WINDOW / 2, self.writes.lock_waiters.acquire());
                Some(permit.await.map_err(|_| StoreError::Locked)?)
            }
            false => None,
        };
        let mut committed = commit(&*self.database, std::slice::from_ref(batch), Some(company)).await?;
        committed.remove(&batch.item).ok_or_else(|| StoreError::Unknown("the commit returned no row".into()))
    }

    /// Whether the item's row was as the transition requires.
    pub async fn transition(&self, item: ItemNumber, transition: &Transition) -> Result<bool> {
        self.transition_all(&[item], transition).await
    }

    /// Changes the rows that are as the transition requires, and tells whether all were.
    pub(super) async fn transition_all(&self, items: &[ItemNumber], transition: &Transition) -> Result<bool> {
        let Transition { role, epoch, version, to } = transition;
        let params = [
            Columns::of(items).int(|item| item.0).param(),
            <&str>::from(role).into(),
            (*epoch).into(),
            Param::Int(*version),
            <&str>::from(to.role).into(),
            to.epoch.into(),
            Param::Text(to.peer.as_ref().map(StoreName::as_str)),
            Param::Int(micros(to.lease_until)),
            Param::Int(to.pace),
        ];
        Ok(self.execute(Statement::Transition, &params).await?.affected == items.len() as u64)
    }
}

async fn commit_together(database: &dyn Database, batches: &[Arc<Batch>]) -> Result<Vec<Trip>> {
    match commit(database, batches, None).await {
        Ok(committed) => {
            let trip = |batch: &Arc<Batch>| committed.get(&batch.item).copied().map_or(Trip::RowTaken, Trip::Committed);
            Ok(batches.iter().map(trip).collect())
        }
        Err(StoreError::Locked) if batches.len() == 1 => Ok(vec![Trip::RowTaken]),
        Err(StoreError::Conflict | StoreError::Locked | StoreError::Rejected(_)) if batches.len() > 1 => {
            Ok(batches.iter().map(|_| Trip::Parted).collect())
        }
        Err(error) => Err(error),
    }
}

/// A batch with `company` travels alone and waits for its row. A convoy has none, and waits for no row.
async fn commit(
    database: &dyn Database,
    batches: &[Arc<Batch>],
    company: Option<Company>,
) -> Result<HashMap<ItemNumber, Committed>> {
    let (mut placed, mut changed, mut adjustments, mut revisions) = (vec![], vec![], vec![], vec![]);
    for batch in batches {
        placed.extend(batch.placed.iter().map(|order| (batch.item, &**order)));
        changed.extend(batch.changed.iter().map(|order| (batch.item, &**order)));
        adjustments.extend(batch.adjustment.as_deref().map(|adjustment| (batch.item, adjustment)));
        revisions.extend(batch.revised.as_deref().map(|(item, details)| (batch.item, &item.rules, details)));
    }
    if company != Some(Company::Alone) {
        placed.sort_unstable_by_key(|(item, order)| (*item, &order.buyer, rows::slot(order)));
    }
    changed.sort_unstable_by_key(|(item, order)| (*item, order.id));

    let batches: Vec<_> = batches.iter().map(|batch| (batch, rows::events_text(&batch.events))).collect();
    let (adjustments, revisions) =
        (rows::adjustments(&adjustments), rows::revisions(&revisions, |parts| *parts).json());
    let params = [
        i64::from(company.is_some()).into(),
        Columns::of(&batches)
            .int(|(batch, _)| batch.item.0)
            .int(|(batch, _)| batch.rules_revision)
            .int(|(batch, _)| (batch.now + COMMIT_WINDOW).0)
            .int(|(batch, _)| batch.adjustment.as_ref().and_then(|it| it.request.change.expected()).map(Stock::get))
            .int(|(batch, _)| batch.delta.available)
            .int(|(batch, _)| batch.delta.reserved)
            .int(|(batch, _)| batch.delta.sold)
            .int(|(batch, _)| i64::from(batch.revised.is_some()))
            .int(|(batch, _)| batch.now.0)
            .text(|(_, events)| events.as_str())
            .param(),
        rows::new_orders(&placed).param(),
        Columns::of(&changed)
            .int(|(item, _)| item.0)
            .int(|(_, order)| order.id.0)
            .text(|(_, order)| <&str>::from(order.status))
            .int(|(_, order)| micros(order.expires_at))
            .with_revisions()
            .param(),
        adjustments.as_str().into(),
        revisions.as_str().into(),
    ];
    let reply = database.run(Statement::Commit, &params).await?;
    let decode = |mut row: super::value::Row| Ok((row.get()?, Committed { version: row.get()?, counters: row.get()? }));
    let committed: Result<_> = reply.rows.into_iter().map(decode).collect();
    committed.map_err(|error| StoreError::Unknown(error.to_string()))
}
