//! Bounds the tickets that wait for one store, over all of its lanes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) struct Capacity {
    used: AtomicUsize,
    total: usize,
}

/// One ticket's part of a capacity, given back when it is dropped.
pub(super) struct Admission(Arc<Capacity>);

impl Capacity {
    pub fn new(total: usize) -> Arc<Self> {
        Arc::new(Self { used: AtomicUsize::new(0), total })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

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
