//! A Bloom filter of all who have ordered an item, which spares a storm of refusals its lookups.
//!
//! A buyer may be refused only once it is known that their request is no replay. That takes a probe of
//! the slot index, which gets slower as the item grows. But after a sell-out, and before or after the
//! sale, the item's version stands still. A filter of that version's buyers then proves the same, to
//! any round whose READ finds the item still at that version.

use std::sync::Arc;

use fastbloom::BloomFilter;

use super::lane::{BATCH_MAX, Lane};
use crate::domain::{Item, ItemNumber, OrderId};

const FALSE_POSITIVE_RATE: f64 = 0.005;
/// About 11 MB. With more buyers than a filter was sized for, more strangers are looked up.
const BUYERS_MAX: i64 = 8_000_000;
const BUYERS_MIN: i64 = 1024;
const PAGE_MIN: usize = 8;
/// A few milliseconds, which is about what a lane with only refusals would linger anyway.
const PAGE_MAX: usize = 16_000;

/// While this stays the same, so do the item's orders.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ItemState {
    number: ItemNumber,
    epoch: i64,
    version: i64,
}

impl ItemState {
    fn of(item: &Item) -> Self {
        Self { number: item.number, epoch: item.placement.epoch, version: item.version }
    }
}

pub(super) struct BuyerFilter {
    state: ItemState,
    buyer_hashes: BloomFilter,
    /// The last order whose buyer is in the filter.
    loaded_through: OrderId,
}

impl BuyerFilter {
    fn empty(item: &Item) -> Self {
        // Orders are not counted anywhere. Most are for one unit, and a version has one batch of them.
        let units = item.counters.reserved + item.counters.sold;
        let orders = units.max(item.version).min(item.version.saturating_mul(BATCH_MAX as i64));
        let buyers = orders.clamp(BUYERS_MIN, BUYERS_MAX) as usize;
        Self {
            state: ItemState::of(item),
            buyer_hashes: BloomFilter::with_false_pos(FALSE_POSITIVE_RATE).expected_items(buyers),
            loaded_through: OrderId(i64::MIN),
        }
    }

    pub fn covers(&self, item: &Item) -> bool {
        self.state == ItemState::of(item)
    }

    pub fn lacks(&self, buyer_hash: i64) -> bool {
        !self.buyer_hashes.contains(&buyer_hash)
    }
}

/// A lane's way to a filter. It starts again whenever the item changes.
#[derive(Default)]
pub(super) struct FilterProgress {
    state: Option<ItemState>,
    refusals: usize,
    partial: Option<BuyerFilter>,
    /// Whether a worker has taken `partial` to add a page.
    is_loading: bool,
    pub complete: Option<Arc<BuyerFilter>>,
}

impl FilterProgress {
    pub fn note_read(&mut self, item: &Item) {
        let state = Some(ItemState::of(item));
        if self.state != state {
            *self = Self { state, ..Self::default() };
        }
    }

    pub fn note_refusal(&mut self) {
        self.refusals += 1;
    }

    /// Pages grow with the refusals so far, so an item that changes often wastes little on filters.
    fn next_page_size(&self) -> Option<usize> {
        let size = PAGE_MAX.min(self.refusals / 2);
        (self.complete.is_none() && !self.is_loading && size >= PAGE_MIN).then_some(size)
    }
}

/// Adds a page of orders to the lane's filter, if it has earned one. Called between rounds.
pub(super) async fn load_page(lane: &Lane) {
    let (store, mut filter, size) = {
        let mut cache = lane.cache.lock();
        let Some(size) = cache.filter.next_page_size() else { return };
        cache.filter.is_loading = true;
        let partial = cache.filter.partial.take();
        let Some((store, item)) = cache.store_and_item() else { return };
        (store.clone(), partial.unwrap_or_else(|| BuyerFilter::empty(item)), size)
    };
    let page = store.orders().buyer_hashes(filter.state.number, filter.loaded_through, size).await;
    let Ok(page) = page else {
        lane.cache.lock().filter = FilterProgress::default();
        return;
    };
    let hashes = page.hashes.unwrap_or_default();
    for hash in &hashes {
        filter.buyer_hashes.insert(hash);
    }
    filter.loaded_through = page.last.unwrap_or(filter.loaded_through);

    let progress = &mut lane.cache.lock().filter;
    if progress.state != Some(filter.state) {
        return;
    }
    progress.is_loading = false;
    if hashes.len() < size {
        progress.complete = Some(Arc::new(filter));
    } else {
        progress.partial = Some(filter);
    }
}
