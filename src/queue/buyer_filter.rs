//! A Bloom filter of all who have ordered an item, which spares a storm of refusals its lookups.
//!
//! A buyer may be refused only once it is known that their request is no replay. That takes a probe of
//! the slot index, which gets slower as the item grows. But after a sell-out, and before or after the
//! sale, the item's version seldom changes. A filter of one version's buyers then proves the same, to
//! any round whose READ finds the item still at that version.

use std::sync::Arc;

use fastbloom::AtomicBloomFilter;

use super::lane::{BATCH_MAX, Lane};
use crate::domain::{Batch, Item, ItemNumber, OrderId, StoreName};
use crate::store::Store;

const FALSE_POSITIVE_RATE: f64 = 0.005;
/// About 11 MB. With more buyers than a filter was sized for, more strangers are looked up.
const BUYERS_MAX: i64 = 8_000_000;
const BUYERS_MIN: i64 = 1024;
/// A filter is dropped once new orders have outgrown its size by this part.
const GROWTH_DIVISOR: usize = 4;
const PAGE_MIN: usize = 8;
const PAGE_MAX: usize = 16_000;

/// While this stays the same, so do the item's orders.
#[derive(Clone, PartialEq, Eq)]
struct ItemState {
    /// After a move both stores have the same epoch and version, but the source may have purged its orders.
    store: StoreName,
    number: ItemNumber,
    epoch: i64,
    version: i64,
}

impl ItemState {
    fn of(store: &StoreName, item: &Item) -> Self {
        Self { store: store.clone(), number: item.number, epoch: item.placement.epoch, version: item.version }
    }
}

/// Has every buyer that the item had in one state.
pub(super) struct BuyerFilter {
    state: ItemState,
    buyer_hashes: Arc<AtomicBloomFilter>,
}

impl BuyerFilter {
    pub fn covers(&self, store: &StoreName, item: &Item) -> bool {
        self.state == ItemState::of(store, item)
    }

    pub fn lacks(&self, buyer_hash: i64) -> bool {
        !self.buyer_hashes.contains(&buyer_hash)
    }
}

/// A lane's way to a filter. It starts again whenever another writer changes the item.
#[derive(Default)]
pub(super) struct FilterProgress {
    state: Option<ItemState>,
    refusals: usize,
    filling: Option<Filling>,
}

struct Filling {
    buyer_hashes: Arc<AtomicBloomFilter>,
    next_page: NextPage,
    new_orders_left: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NextPage {
    After(OrderId),
    BeingRead,
    None,
}

impl Filling {
    fn empty(item: &Item) -> Self {
        // Orders are not counted anywhere. Most are for one unit, and a version has one batch of them.
        let units = item.counters.reserved + item.counters.sold;
        let orders = units.max(item.version).min(item.version.saturating_mul(BATCH_MAX as i64));
        let buyers = orders.clamp(BUYERS_MIN, BUYERS_MAX) as usize;
        Self {
            buyer_hashes: Arc::new(AtomicBloomFilter::with_false_pos(FALSE_POSITIVE_RATE).expected_items(buyers)),
            next_page: NextPage::After(OrderId(i64::MIN)),
            new_orders_left: buyers / GROWTH_DIVISOR,
        }
    }
}

impl FilterProgress {
    pub fn complete(&self) -> Option<BuyerFilter> {
        let filling = self.filling.as_ref().filter(|filling| filling.next_page == NextPage::None)?;
        Some(BuyerFilter { state: self.state.clone()?, buyer_hashes: filling.buyer_hashes.clone() })
    }

    pub fn note_read(&mut self, store: &StoreName, item: &Item) {
        let state = Some(ItemState::of(store, item));
        if self.state != state {
            *self = Self { state, ..Self::default() };
        }
    }

    /// The lane knows the buyers of its own commits, so confirms and resold holds do not cost it the filter.
    pub fn note_commit(&mut self, batch: &Batch, version: i64) {
        if let (Some(state), Some(filling)) = (&mut self.state, &mut self.filling)
            && (state.number, state.version + 1) == (batch.item, version)
            && batch.placed.len() <= filling.new_orders_left
        {
            for order in &batch.placed {
                filling.buyer_hashes.insert(&order.slot.buyer_hash);
            }
            filling.new_orders_left -= batch.placed.len();
            state.version = version;
        } else {
            *self = Self::default();
        }
    }

    pub fn note_refusal(&mut self) {
        self.refusals += 1;
    }

    /// The next page to read, if the lane has earned one. Pages grow with the refusals so far, so an item that
    /// changes often wastes little on filters.
    pub fn start_page(&mut self, store: &Arc<Store>, item: &Item) -> Option<FilterPage> {
        let size = PAGE_MAX.min(self.refusals / 2);
        if size < PAGE_MIN || self.state.is_none() {
            return None;
        }
        let filling = self.filling.get_or_insert_with(|| Filling::empty(item));
        let NextPage::After(after) = filling.next_page else { return None };
        filling.next_page = NextPage::BeingRead;
        let buyer_hashes = filling.buyer_hashes.clone();
        Some(FilterPage { store: store.clone(), item: item.number, after, size, buyer_hashes })
    }
}

pub(super) struct FilterPage {
    store: Arc<Store>,
    item: ItemNumber,
    after: OrderId,
    size: usize,
    buyer_hashes: Arc<AtomicBloomFilter>,
}

impl FilterPage {
    /// Runs beside the lane's rounds.
    pub async fn load(self, lane: Arc<Lane>) {
        let page = self.store.orders().buyer_hashes(self.item, self.after, self.size).await;
        let next_page = page.map(|page| {
            let hashes = page.hashes.unwrap_or_default();
            for hash in &hashes {
                self.buyer_hashes.insert(hash);
            }
            match page.last {
                Some(last) if hashes.len() == self.size => NextPage::After(last),
                _ => NextPage::None,
            }
        });

        let progress = &mut lane.cache.lock().filter;
        let is_ours = |filling: &&mut Filling| Arc::ptr_eq(&filling.buyer_hashes, &self.buyer_hashes);
        let Some(filling) = progress.filling.as_mut().filter(is_ours) else { return };
        match next_page {
            Ok(next_page) => filling.next_page = next_page,
            Err(_) => *progress = FilterProgress::default(),
        }
    }
}
