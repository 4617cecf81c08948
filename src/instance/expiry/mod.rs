//! Finds the holds whose time is up, and hands each item's to a task of its own.
//!
//! A sweep never waits for an item that is stormed or locked. It leaves that item out of its next pages, so
//! a quiet item's holds are found as soon as ever. Two sweeps run side by side: one over the last few seconds,
//! and one over all that is older, where a long outage may have left millions.

mod item;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::domain::{ItemNumber, OrderId, Timestamp};
use crate::queue::Queue;
use crate::store::{DueHold, DueHoldQuery, HoldPosition, ROWS_PER_PAGE, Result, Store};
use item::{BACKLOG_PAGE, GRACE_AFTER_STALL, ItemExpiry, STALL, Shared};

/// Longer than a commit can take, so that no hold first appears when it is older than this.
const RECENT: Duration = Duration::from_secs(5);
const BEGINNING: Timestamp = Timestamp(i64::MIN);
/// A sweep stops early once it has this much in hand.
const HOLDS_MAX: usize = 250_000;
const BUSY_ITEMS_MAX: usize = 20_000;
/// So that the expiries of a whole catalogue do not queue ahead of its orders.
const EXPIRING_ITEMS_MAX: usize = 1024;
/// The most busy items that a statement leaves out. The holds of further ones are read and dropped.
const EXCEPTIONS_MAX: usize = 200;
/// A move that is over between two sweeps can bring holds from behind the floor. They wait no longer than this.
const FLOOR_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HoldAge {
    Recent,
    Older,
}

impl HoldAge {
    /// With jitter, so that instances do not all go for the same holds at once.
    fn pause(self) -> Duration {
        let milliseconds = if self == Self::Recent { 150..300 } else { 600..1200 };
        Duration::from_millis(rand::random_range(milliseconds))
    }
}

pub(super) struct Sweeper {
    shared: Arc<Shared>,
    age: HoldAge,
    busy_items: HashMap<ItemNumber, BusyItem>,
    /// The items whose last expiries went smoothly, and until when that rules out a stall.
    steady_items: HashMap<ItemNumber, Instant>,
    floor: Option<Floor>,
}

struct BusyItem {
    task: AbortOnDropHandle<Option<Instant>>,
    first_deadline: Timestamp,
    holds_found: usize,
}

/// The holds of an abandoned copy stay due for ever. Sweeps start above them, while the same copies are here.
struct Floor {
    time: Timestamp,
    copies: Vec<ItemNumber>,
    valid_until: Instant,
}

impl Sweeper {
    pub fn new(store: Arc<Store>, queue: Arc<Queue>, age: HoldAge) -> Self {
        let expiring_items = Semaphore::new(EXPIRING_ITEMS_MAX);
        let shared = Arc::new(Shared { store, queue, expiring_items, backlog_done: Notify::new() });
        Self { shared, age, busy_items: HashMap::default(), steady_items: HashMap::default(), floor: None }
    }

    pub async fn run(mut self) {
        let mut has_failed = false;
        loop {
            let swept = self.sweep(has_failed).await;
            if let Err(error) = &swept
                && !has_failed
            {
                tracing::warn!(store = %self.shared.store.name(), %error, "could not look for expired holds");
            }
            has_failed = swept.is_err();
            let _woken = timeout(self.age.pause(), self.shared.backlog_done.notified()).await;
        }
    }

    async fn sweep(&mut self, has_failed: bool) -> Result<()> {
        let started = Instant::now();
        let now = self.shared.store.clock().await?;
        let copies = self.shared.store.holds().copies().await?;
        if has_failed || started.elapsed() >= STALL {
            // Confirms have been waiting for this store too.
            sleep(GRACE_AFTER_STALL).await;
        }
        let recent = now - RECENT;
        if self.age == HoldAge::Recent {
            return self.expire_between(recent, now, &copies).await.map(drop);
        }

        self.floor.take_if(|floor| floor.copies != copies || floor.valid_until <= Instant::now());
        let from = self.floor.as_ref().map_or(BEGINNING, |floor| floor.time);
        let time = self.expire_between(from, recent, &copies).await?;
        if !copies.is_empty() {
            self.floor.get_or_insert(Floor { time, copies, valid_until: Instant::now() + FLOOR_LIFETIME }).time = time;
        }
        Ok(())
    }

    /// Returns a time before which every hold of an owned item has been expired.
    async fn expire_between(
        &mut self,
        from: Timestamp,
        through: Timestamp,
        copies: &[ItemNumber],
    ) -> Result<Timestamp> {
        let mut first_unfinished = self.busy_items.values().map(|busy| busy.first_deadline).fold(through, Ord::min);
        self.forget_finished_items();
        let mut query = DueHoldQuery {
            after: HoldPosition { expires_at: from, order: OrderId(i64::MIN) },
            through,
            only: None,
            except: [copies, &self.busiest_items()].concat(),
            limit: ROWS_PER_PAGE,
        };
        let mut found = HashMap::<ItemNumber, Vec<DueHold>>::default();
        let mut holds_read = 0;
        loop {
            let page = self.shared.store.holds().due(&query).await?;
            holds_read += page.holds.len();
            for hold in page.holds {
                first_unfinished = first_unfinished.min(hold.position.expires_at);
                if !self.busy_items.contains_key(&hold.item) {
                    found.entry(hold.item).or_default().push(hold);
                }
            }
            for (item, holds) in found.extract_if(|_, holds| holds.len() >= BACKLOG_PAGE) {
                query.except.push(item);
                self.start_item(item, holds, Some(through));
            }
            let has_room = holds_read < HOLDS_MAX && self.busy_items.len() + found.len() < BUSY_ITEMS_MAX;
            match page.next_after {
                Some(next_after) if has_room => query.after = next_after,
                Some(next_after) => {
                    first_unfinished = first_unfinished.min(next_after.expires_at);
                    break;
                }
                None => break,
            }
        }
        found.into_iter().for_each(|(item, holds)| self.start_item(item, holds, None));
        Ok(first_unfinished)
    }

    fn forget_finished_items(&mut self) {
        self.steady_items.retain(|_, until| Instant::now() < *until);
        for (item, busy) in self.busy_items.extract_if(|_, busy| busy.task.is_finished()) {
            if let Some(Ok(Some(steady_until))) = busy.task.now_or_never() {
                self.steady_items.insert(item, steady_until);
            }
        }
    }

    fn busiest_items(&self) -> Vec<ItemNumber> {
        let mut items: Vec<_> = self.busy_items.iter().map(|(item, busy)| (busy.holds_found, *item)).collect();
        items.sort_unstable();
        items.into_iter().rev().take(EXCEPTIONS_MAX).map(|(_, item)| item).collect()
    }

    fn start_item(&mut self, item: ItemNumber, holds: Vec<DueHold>, backlog_through: Option<Timestamp>) {
        let first_deadline = holds[0].position.expires_at;
        let holds_found = holds.len();
        let is_steady = self.steady_items.remove(&item).is_some_and(|until| Instant::now() < until);
        let expiry = ItemExpiry { shared: self.shared.clone(), item, is_steady, backlog_through };
        let task = AbortOnDropHandle::new(tokio::spawn(expiry.run(holds)));
        self.busy_items.insert(item, BusyItem { task, first_deadline, holds_found });
    }
}
