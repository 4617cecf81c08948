//! Bounds the tickets that wait for one store, over all of its lanes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::Semaphore;

use crate::store::Store;

/// After an outage many items have a backlog of due holds. All at once, they would take the whole pool.
const LARGE_EXPIRY_BATCHES_MAX: usize = 4;

/// Requests and expiries each have their own room, so neither can shut the other out.
pub(super) struct Capacity {
    pub requests: Arc<Room>,
    pub expiries: Arc<Room>,
    pub large_expiry_batches: Arc<Semaphore>,
    /// `None` for the items whose store is not yet known.
    store: Option<Arc<Store>>,
}

impl Capacity {
    pub fn new(store: Option<Arc<Store>>, tickets: usize) -> Arc<Self> {
        let room = || Arc::new(Room { used: AtomicUsize::new(0), total: tickets });
        let large_expiry_batches = Arc::new(Semaphore::new(LARGE_EXPIRY_BATCHES_MAX));
        Arc::new(Self { requests: room(), expiries: room(), large_expiry_batches, store })
    }

    pub fn store_is_down(&self) -> bool {
        self.store.as_ref().is_some_and(|store| !store.is_up())
    }

    pub fn used(&self) -> usize {
        self.requests.used.load(Relaxed) + self.expiries.used.load(Relaxed)
    }
}

pub(super) struct Room {
    used: AtomicUsize,
    total: usize,
}

/// One ticket's part of a room, given back when it is dropped.
pub(super) struct Admission(Arc<Room>);

impl Room {
    /// The last quarter is kept for tickets with priority.
    pub fn admit(self: &Arc<Self>, has_priority: bool) -> Option<Admission> {
        let limit = if has_priority { self.total } else { self.total - self.total / 4 };
        let used_before = self.used.fetch_add(1, Relaxed);
        // Dropping it undoes the count, if there was no room.
        let admission = Admission(self.clone());
        (used_before < limit).then_some(admission)
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.0.used.fetch_sub(1, Relaxed);
    }
}
