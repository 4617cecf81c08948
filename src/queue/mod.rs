//! The lanes. Every write to an item waits in that item's bounded FIFO, and whoever holds one of the
//! lane's permits takes all that waits through one round: read, decide, commit.

mod buyer_filter;
mod cache;
mod capacity;
mod known_buyers;
mod lane;
mod order_ids;
mod pace;
mod pending;
mod pipeline;
mod round;
mod sample;
#[cfg(test)]
mod simulation;
mod ticket;
mod worker;

use std::hash::BuildHasher;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::RwLock;
use serde::Deserialize;
use tokio_util::task::TaskTracker;

pub use order_ids::OrderIds;
pub use ticket::{Answer, Failure, Receipt, Success};

use crate::domain::{Buyer, Command, ItemId};
use crate::metrics::Metrics;
use crate::store::{Store, Stores};
use capacity::Capacity;
use lane::Lane;
use ticket::Ticket;

/// Up to this many lanes outlive their work, for the sake of what they remember.
const IDLE_LANES_MAX: usize = 4096;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSettings {
    pub width: NonZeroUsize,
    pub lane_depth: NonZeroUsize,
    pub store_depth: NonZeroUsize,
    #[serde(with = "humantime_serde")]
    pub request_timeout: Duration,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            width: NonZeroUsize::MIN,
            lane_depth: const { NonZeroUsize::new(32_768).unwrap() },
            store_depth: const { NonZeroUsize::new(131_072).unwrap() },
            request_timeout: Duration::from_secs(5),
        }
    }
}

pub struct Queue {
    settings: QueueSettings,
    stores: Arc<Stores>,
    ids: Arc<OrderIds>,
    metrics: Arc<Metrics>,
    lanes: RwLock<HashMap<ItemId, Arc<Lane>>>,
    /// One for each store, so that a store in trouble fills only its own, and a last one for items
    /// whose store is not yet known.
    capacities: Vec<Arc<Capacity>>,
    pending: pending::Pending,
    buyer_hasher: RandomState,
    workers: TaskTracker,
}

impl Queue {
    /// The queue places no order until [`Self::order_ids`] has a lease.
    pub fn new(settings: QueueSettings, stores: Arc<Stores>, metrics: Arc<Metrics>) -> Arc<Self> {
        let stores_and_unknown = stores.all().iter().cloned().map(Some).chain([None]);
        Arc::new(Self {
            capacities: stores_and_unknown.map(|store| Capacity::new(store, settings.store_depth.get())).collect(),
            settings,
            stores,
            ids: Arc::default(),
            metrics,
            lanes: RwLock::default(),
            pending: pending::Pending::default(),
            buyer_hasher: RandomState::default(),
            workers: TaskTracker::new(),
        })
    }

    pub fn order_ids(&self) -> &Arc<OrderIds> {
        &self.ids
    }

    /// Takes a place in the item's lane at once. Dropping the receipt does not withdraw the command.
    pub fn submit(self: &Arc<Self>, item: &ItemId, command: Command) -> Receipt {
        let buyer_hash = match &command {
            Command::Place(purchase) => self.buyer_hash(&purchase.buyer),
            _ => 0,
        };
        let (ticket, receipt) = Ticket::new(command, buyer_hash, self.settings.request_timeout);
        let lane = self.lane(item);
        if let Some(permit) = lane.admit(ticket) {
            self.workers.spawn(worker::work(self.clone(), lane, permit));
        }
        receipt
    }

    /// Returns once every lane is empty.
    pub async fn drain(&self) {
        self.workers.close();
        self.workers.wait().await;
    }

    fn buyer_hash(&self, buyer: &Buyer) -> u32 {
        self.buyer_hasher.hash_one(buyer) as u32
    }

    fn lane(&self, item: &ItemId) -> Arc<Lane> {
        if let Some(lane) = self.lanes.read().get(item) {
            return lane.clone();
        }
        let capacity = self.capacity_of(self.stores.route(item).as_ref());
        let lane = Lane::new(item.clone(), capacity.clone(), &self.settings);
        self.lanes.write().entry(item.clone()).or_insert(lane).clone()
    }

    fn capacity_of(&self, store: Option<&Arc<Store>>) -> &Arc<Capacity> {
        let stores = self.stores.all();
        let position = store.and_then(|store| stores.iter().position(|known| Arc::ptr_eq(known, store)));
        &self.capacities[position.unwrap_or(stores.len())]
    }

    /// Frees a cold lane as soon as its work is done, so that a flood of ids costs no memory.
    fn retire_if_crowded(&self, lane: Arc<Lane>) {
        if lane.is_cold() && self.lanes.read().len() > IDLE_LANES_MAX {
            let mut lanes = self.lanes.write();
            // The map's reference and this one: nobody is about to use it.
            if Arc::strong_count(&lane) == 2 {
                lanes.remove(&lane.item);
            }
        }
    }
}
