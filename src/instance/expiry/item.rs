//! Sends one item's due holds through its lane, after the confirms that may be waiting for it.
//!
//! A confirm that reached another instance in time may be held up by a locked row, and this instance cannot
//! see it. So an expiry starts only a while after the row has been seen to take writes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep};

use crate::domain::{Action, Change, Command, ItemId, ItemNumber, Placement, Role, Timestamp};
use crate::queue::Queue;
use crate::store::{DueHold, DueHoldPage, DueHoldQuery, HoldPosition, Store};

/// A row or a store that keeps a statement waiting for this long has stalled.
pub(super) const STALL: Duration = Duration::from_millis(250);
/// Enough for a full lane of confirms.
pub(super) const GRACE_AFTER_STALL: Duration = Duration::from_secs(1);
/// For a stall that may have ended just before the first look.
const GRACE: Duration = Duration::from_millis(500);
/// An item whose expiries took less than this has not stalled, and is taken for steady for half as long again.
const STEADY_WITHIN: Duration = Duration::from_secs(1);
const LOOK_PAUSE_MIN: Duration = Duration::from_millis(5);
/// An item with this many due holds fetches the rest by itself, as many at a time.
pub(super) const BACKLOG_PAGE: usize = 6000;

/// What the tasks of one sweep have in common.
pub(super) struct Shared {
    pub store: Arc<Store>,
    pub queue: Arc<Queue>,
    pub expiring_items: Semaphore,
    /// An item that has worked off a backlog has likely gathered more meanwhile.
    pub backlog_done: Notify,
}

pub(super) struct ItemExpiry {
    pub shared: Arc<Shared>,
    pub item: ItemNumber,
    /// Whether its last expiries went smoothly, a moment ago.
    pub is_steady: bool,
    /// If set, it may have further holds that are due by then.
    pub backlog_through: Option<Timestamp>,
}

impl ItemExpiry {
    /// Returns until when the item counts as steady. A hold that is still due turns up in a later sweep.
    pub async fn run(self, holds: Vec<DueHold>) -> Option<Instant> {
        let id = self.give_way_to_confirms().await?;
        let _permit = self.shared.expiring_items.acquire().await.ok()?;
        let started = Instant::now();
        let mut page = Some(DueHoldPage { next_after: holds.last().map(|last| last.position), holds });
        while let Some(DueHoldPage { holds, next_after }) = page {
            let (is_working, next_page) = tokio::join!(self.expire(&id, &holds), self.backlog_after(next_after));
            if !is_working {
                return None;
            }
            page = next_page;
        }
        if self.backlog_through.is_some() {
            self.shared.backlog_done.notify_one();
        }
        (started.elapsed() < STEADY_WITHIN).then(|| Instant::now() + STEADY_WITHIN / 2)
    }

    /// False if all of them failed.
    async fn expire(&self, id: &ItemId, holds: &[DueHold]) -> bool {
        let submit = |hold: &DueHold| {
            let change = Change { order: hold.position.order, action: Action::Expire, by: None };
            self.shared.queue.submit(id, Command::Change(change))
        };
        holds.is_empty() || join_all(holds.iter().map(submit)).await.iter().any(Result::is_ok)
    }

    async fn backlog_after(&self, after: Option<HoldPosition>) -> Option<DueHoldPage> {
        let through = self.backlog_through?;
        let query = DueHoldQuery { after: after?, through, only: Some(self.item), except: vec![], limit: BACKLOG_PAGE };
        self.shared.store.holds().due(&query).await.ok()
    }

    /// Returns the item's id, or `None` if its holds are not this store's to expire.
    async fn give_way_to_confirms(&self) -> Option<ItemId> {
        let started = Instant::now();
        let mut first_version = None;
        let id = loop {
            match self.shared.store.holds().try_lock(self.item).await {
                Ok(Some(row)) if matches!(row.role, Role::Active | Role::Frozen) => {
                    // A hot row is locked most of the time, but its version moves.
                    let has_moved = *first_version.get_or_insert(row.version) != row.version;
                    // If its migrator has died, the lane thaws it.
                    let is_frozen = row.role == Role::Frozen && started.elapsed() < Placement::FREEZE_LEASE;
                    if (row.is_unlocked || has_moved) && !is_frozen {
                        break row.id;
                    }
                }
                Err(error) if error.is_passing() => {}
                Ok(_) | Err(_) => return None,
            }
            sleep((started.elapsed() / 4).clamp(LOOK_PAUSE_MIN, STALL)).await;
        };
        if started.elapsed() >= STALL {
            sleep(GRACE_AFTER_STALL).await;
        } else if !self.is_steady {
            sleep(GRACE).await;
        }
        Some(id)
    }
}
