//! Sends one item's due holds through its lane, after the confirms that may be waiting for it.
//!
//! A confirm that reached another instance in time may be held up by a locked row, and this instance cannot
//! see it. So an expiry starts only a while after the row has been seen to take writes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::domain::{Action, Change, Command, ItemId, ItemNumber, Placement, Role, Timestamp};
use crate::queue::Queue;
use crate::store::{DueHold, DueHoldQuery, Store};

/// A row or a store that keeps a statement waiting for this long has stalled.
pub(super) const STALL: Duration = Duration::from_millis(250);
/// Enough for a full lane of confirms.
pub(super) const GRACE_AFTER_STALL: Duration = Duration::from_secs(1);
/// For a stall that ended just before the first look.
const GRACE: Duration = Duration::from_millis(50);
const LOOK_PAUSE_MIN: Duration = Duration::from_millis(5);
/// Orders get a turn in the lane only between two such pages, so holds are returned faster than they are made.
const BACKLOG_PAGE: usize = 6000;

pub(super) struct ItemExpiry {
    pub store: Arc<Store>,
    pub queue: Arc<Queue>,
    pub item: ItemNumber,
}

impl ItemExpiry {
    /// Expires `holds` and, with `backlog_through`, all further holds that are due by then. Returns whether it
    /// got to their end. A hold that is still due afterwards turns up in a later sweep.
    pub async fn run(&self, mut holds: Vec<DueHold>, backlog_through: Option<Timestamp>) -> bool {
        let Some(id) = self.give_way_to_confirms().await else { return false };
        while let Some(&last) = holds.last() {
            let expire = |hold: &DueHold| {
                self.queue.submit(&id, Command::Change(Change { order: hold.order, action: Action::Expire, by: None }))
            };
            let receipts = join_all(holds.iter().map(expire));
            let (answers, next_page) = tokio::join!(receipts, self.page_after(last, backlog_through));
            match next_page {
                Some(page) if answers.iter().any(Result::is_ok) => holds = page,
                _ => return false,
            }
        }
        true
    }

    async fn page_after(&self, last: DueHold, through: Option<Timestamp>) -> Option<Vec<DueHold>> {
        let Some(through) = through else { return Some(vec![]) };
        let after = (last.expires_at, last.order);
        let query = DueHoldQuery { after, through, only: Some(self.item), except: vec![], limit: BACKLOG_PAGE };
        self.store.holds().due(&query).await.ok()
    }

    /// Returns the item's id, or `None` if its holds are not this store's to expire.
    async fn give_way_to_confirms(&self) -> Option<ItemId> {
        let started = Instant::now();
        let mut first_version = None;
        let id = loop {
            match self.store.holds().try_lock(self.item).await {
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
        sleep(if started.elapsed() < STALL { GRACE } else { GRACE_AFTER_STALL }).await;
        Some(id)
    }
}
