//! Public items, served from memory. However many ask, an item is read once a second.
//!
//! No order is decided from what is cached here.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use quick_cache::sync::{Cache, EntryAction, EntryResult};

use super::Result;
use super::wire::item::SaleView;
use super::wire::output;
use super::wire::resource::Resource;
use crate::domain::{ItemId, Rules, Snapshot, Timestamp};
use crate::queue::Failure;
use crate::store::{self, Stores, Wanted};

pub const CACHED_FOR_A_SECOND: &str = "public, max-age=1";
const FRESH_FOR: Duration = Duration::from_secs(1);
const CACHED_ITEMS_MAX: usize = 10_000;

/// A public item as it was a moment ago.
pub struct CachedSale {
    snapshot: Snapshot,
    arrived: Instant,
    pub view: Resource,
}

impl CachedSale {
    fn new(snapshot: Snapshot, checkout_url: Option<&str>) -> Self {
        let body = serde_json::to_vec(&SaleView::new(&snapshot, checkout_url)).expect("wire types always serialize");
        Self { view: Resource::new(output::JSON, CACHED_FOR_A_SECOND, body.into()), arrived: Instant::now(), snapshot }
    }

    pub fn rules(&self) -> &Rules {
        &self.snapshot.item.rules
    }

    /// The owning store's clock, carried forward. It may lag by one read, and is never ahead.
    pub fn now(&self) -> Timestamp {
        self.snapshot.now + self.arrived.elapsed()
    }
}

#[derive(Clone)]
enum SaleLookup {
    Public(Arc<CachedSale>),
    /// Missing or not public. The two are not told apart, so no answer can reveal a hidden item.
    Nothing,
    Failed(Failure),
}

/// One read of an item, finished or not, that all who ask share.
struct SaleRead {
    started: Instant,
    lookup: Shared<BoxFuture<'static, SaleLookup>>,
}

impl SaleRead {
    /// One that is still under way is never stale, so that a slow store gets no second read.
    fn is_stale(&self) -> bool {
        self.started.elapsed() >= FRESH_FOR && self.lookup.peek().is_some()
    }
}

pub struct SaleCache {
    stores: Arc<Stores>,
    checkout_url: Option<String>,
    reads: Cache<ItemId, Arc<SaleRead>>,
}

impl SaleCache {
    pub fn new(stores: Arc<Stores>, checkout_url: Option<String>) -> Arc<Self> {
        Arc::new(Self { stores, checkout_url, reads: Cache::new(CACHED_ITEMS_MAX) })
    }

    /// `None` if the item is missing or not public.
    pub async fn get(self: &Arc<Self>, item: &ItemId) -> Result<Option<Arc<CachedSale>>> {
        let read = match self.reads.get(item) {
            Some(read) if !read.is_stale() => read,
            _ => self.renew(item),
        };
        let lookup = match read.lookup.peek() {
            Some(lookup) => lookup.clone(),
            None => read.lookup.clone().await,
        };
        match lookup {
            SaleLookup::Public(sale) => Ok(Some(sale)),
            SaleLookup::Nothing => Ok(None),
            SaleLookup::Failed(failure) => Err(failure.into()),
        }
    }

    /// Looks again under the entry's lock, so that of all who found it stale only one starts a read.
    fn renew(self: &Arc<Self>, item: &ItemId) -> Arc<SaleRead> {
        let replace = |_: &ItemId, read: &mut Arc<SaleRead>| {
            if read.is_stale() {
                *read = self.start_read(item, read.lookup.peek().cloned());
            }
            EntryAction::Retain(read.clone())
        };
        match self.reads.entry(item, None, replace) {
            EntryResult::Retained(read) => read,
            EntryResult::Vacant(place) => {
                let read = self.start_read(item, None);
                _ = place.insert(read.clone());
                read
            }
            _ => unreachable!("the entry is retained, and there is no time-out"),
        }
    }

    fn start_read(self: &Arc<Self>, item: &ItemId, previous: Option<SaleLookup>) -> Arc<SaleRead> {
        let started = Instant::now();
        let lookup = self.clone().look_up(item.clone(), previous).boxed().shared();
        // A task finishes the read, even if all who asked have left.
        tokio::spawn(lookup.clone());
        Arc::new(SaleRead { started, lookup })
    }

    async fn look_up(self: Arc<Self>, item: ItemId, previous: Option<SaleLookup>) -> SaleLookup {
        match self.read_with_details(&item, previous.as_ref()).await {
            Ok(Some(snapshot)) => SaleLookup::Public(Arc::new(CachedSale::new(snapshot, self.checkout_url.as_deref()))),
            Ok(None) => SaleLookup::Nothing,
            Err(error) => {
                self.stores.log_failure(Some(&item), &error);
                match previous {
                    // An outage of its store must not give a hidden item away.
                    Some(SaleLookup::Nothing) => SaleLookup::Nothing,
                    _ => SaleLookup::Failed((&error).into()),
                }
            }
        }
    }

    /// Reads the title and description only when they may have changed.
    async fn read_with_details(&self, item: &ItemId, previous: Option<&SaleLookup>) -> store::Result<Option<Snapshot>> {
        if let Some(SaleLookup::Public(previous)) = previous
            && let Some(snapshot) = self.read_if_public(item, Wanted::item()).await?
            && snapshot.item.number == previous.snapshot.item.number
            && snapshot.item.rules_revision == previous.snapshot.item.rules_revision
        {
            return Ok(Some(Snapshot { details: previous.snapshot.details.clone(), ..snapshot }));
        }
        self.read_if_public(item, Wanted::details()).await
    }

    async fn read_if_public(&self, item: &ItemId, wanted: Arc<Wanted>) -> store::Result<Option<Snapshot>> {
        match self.stores.read(item, &wanted).await? {
            Some(owned) if owned.snapshot.item.rules.public => Ok(Some(owned.snapshot)),
            _ => Ok(None),
        }
    }
}
