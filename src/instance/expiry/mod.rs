//! Finds the holds whose time is up, and hands each item's to a task of its own.
//!
//! A sweep never waits for an item that is stormed or locked. It leaves that item out of its next pages, so
//! a quiet item's holds are found as soon as ever. Two sweeps run side by side: one over the last few seconds,
//! and one over all that is older, where a long outage may have left millions.

mod item;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::domain::{ItemNumber, OrderId, Timestamp};
use crate::queue::Queue;
use crate::store::{DueHold, DueHoldQuery, ROWS_PER_PAGE, Result, Store};
use item::{GRACE_AFTER_STALL, ItemExpiry, STALL};

/// Longer than a commit can take, so that no hold first appears when it is older than this.
const RECENT: Duration = Duration::from_secs(5);
const BEGINNING: Timestamp = Timestamp(i64::MIN);
/// An item with this many holds in a full page fetches the rest of them by itself.
const BACKLOG_FROM: usize = ROWS_PER_PAGE / 10;
/// The next page waits this long for the items of the last, which bounds the expiries in flight.
const PAGE_TIMEOUT: Duration = Duration::from_millis(250);
/// The most items that a statement leaves out. The holds of further busy items are read and dropped.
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
    store: Arc<Store>,
    queue: Arc<Queue>,
    age: HoldAge,
    busy_items: HashMap<ItemNumber, BusyItem>,
    /// An item that has worked off a backlog has likely gathered more meanwhile.
    backlog_done: Arc<Notify>,
    floor: Option<Floor>,
}

struct BusyItem {
    task: AbortOnDropHandle<()>,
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
        Self { store, queue, age, busy_items: HashMap::default(), backlog_done: Arc::default(), floor: None }
    }

    pub async fn run(mut self) {
        let mut has_failed = false;
        loop {
            let swept = self.sweep(has_failed).await;
            if let Err(error) = &swept
                && !has_failed
            {
                tracing::warn!(store = %self.store.name(), %error, "could not look for expired holds");
            }
            has_failed = swept.is_err();
            let _woken = timeout(self.age.pause(), self.backlog_done.notified()).await;
        }
    }

    async fn sweep(&mut self, has_failed: bool) -> Result<()> {
        let started = Instant::now();
        let now = self.store.clock().await?;
        let copies = self.store.holds().copies().await?;
        if has_failed || started.elapsed() >= STALL {
            // Confirms have been waiting for this store too.
            sleep(GRACE_AFTER_STALL).await;
        }
        let recent = now - RECENT;
        if self.age == HoldAge::Recent {
            return self.expire_between(recent, now, &copies).await.map(drop);
        }
        let still_holds = |floor: &Floor| floor.copies == copies && Instant::now() < floor.valid_until;
        let floor = self.floor.take().filter(still_holds);
        let floor = floor.unwrap_or(Floor { time: BEGINNING, copies, valid_until: Instant::now() + FLOOR_LIFETIME });
        let first_unfinished = self.expire_between(floor.time, recent, &floor.copies).await?;
        if !floor.copies.is_empty() {
            self.floor = Some(Floor { time: first_unfinished, ..floor });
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
        let after = (from, OrderId(i64::MIN));
        let mut query = DueHoldQuery { after, through, only: None, except: vec![], limit: ROWS_PER_PAGE };
        let mut first_unfinished = self.busy_items.values().map(|busy| busy.first_deadline).fold(through, Ord::min);
        loop {
            query.except = self.forget_finished_and_list_busiest();
            query.except.extend(copies);
            let page = self.store.holds().due(&query).await?;
            if let Some(first) = page.first() {
                first_unfinished = first_unfinished.min(first.expires_at);
            }
            let last = page.get(query.limit - 1);
            let small_items = self.start_items(&page, through, last.is_some());
            let Some(last) = last else { return Ok(first_unfinished) };
            query.after = (last.expires_at, last.order);
            self.await_items(small_items).await;
        }
    }

    fn forget_finished_and_list_busiest(&mut self) -> Vec<ItemNumber> {
        self.busy_items.retain(|_, busy| !busy.task.is_finished());
        let mut items: Vec<_> = self.busy_items.iter().map(|(item, busy)| (busy.holds_found, *item)).collect();
        items.sort_unstable();
        items.into_iter().rev().take(EXCEPTIONS_MAX).map(|(_, item)| item).collect()
    }

    /// Returns the items that were started and have no backlog.
    fn start_items(&mut self, page: &[DueHold], through: Timestamp, is_full: bool) -> Vec<ItemNumber> {
        let mut holds_by_item = HashMap::<_, Vec<_>>::default();
        for hold in page.iter().filter(|hold| !self.busy_items.contains_key(&hold.item)) {
            holds_by_item.entry(hold.item).or_default().push(*hold);
        }
        let mut small_items = vec![];
        for (item, holds) in holds_by_item {
            let has_backlog = is_full && holds.len() >= BACKLOG_FROM;
            if !has_backlog {
                small_items.push(item);
            }
            let first_deadline = holds[0].expires_at;
            let holds_found = holds.len();
            let expiry = ItemExpiry { store: self.store.clone(), queue: self.queue.clone(), item };
            let backlog_done = self.backlog_done.clone();
            let task = tokio::spawn(async move {
                if expiry.run(holds, has_backlog.then_some(through)).await && has_backlog {
                    backlog_done.notify_one();
                }
            });
            self.busy_items.insert(item, BusyItem { task: AbortOnDropHandle::new(task), first_deadline, holds_found });
        }
        small_items
    }

    async fn await_items(&mut self, items: Vec<ItemNumber>) {
        let deadline = Instant::now() + PAGE_TIMEOUT;
        for item in items {
            if let Some(busy) = self.busy_items.get_mut(&item) {
                let _finished = timeout_at(deadline, &mut busy.task).await;
            }
        }
    }
}
