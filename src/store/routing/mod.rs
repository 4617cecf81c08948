//! All of a deployment's stores, and the way to an item's owner.
//!
//! There is no directory to keep in step: the owner is the store whose row says so.

mod create;
mod delete;
mod find;
mod search;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::time::Instant;

pub use create::create_items;
pub use delete::{delete_item, finish_deletions};
pub use find::{FoundOrder, FoundPage, OrderKey, find_order, find_orders};
pub use walk::{OrderVisitor, walk_item, walk_orders};

use super::{Migrate, Result, SetupError, Store, StoreError, StoreSettings, Wanted, driver, setup};
use crate::domain::moves::{self, PlacementRow, Step};
use crate::domain::{Invalid, Item, ItemId, SlotHasher, Snapshot, StoreName, Timestamp};
use crate::metrics::Metrics;
use search::Search;

/// The store in which every item is created, which keeps ids unique.
pub const NORMAL: &str = "normal";
const ROUTES_MAX: usize = 100_000;
/// Stores are asked at slightly different moments, so a search can miss an item that is changing hands.
const SEARCHES_MAX: usize = 5;
const FAILURE_LOG_GAP: Duration = Duration::from_millis(100);

pub struct Stores {
    /// `normal` comes first.
    all: Vec<Arc<Store>>,
    deployment: String,
    pub(super) hasher: SlotHasher,
    migrate: Migrate,
    routes: Cache<ItemId, Arc<Store>>,
    next_failure_log: Mutex<Instant>,
}

/// A snapshot from the store that owned the item when it was taken.
pub struct Owned {
    pub store: Arc<Store>,
    pub snapshot: Snapshot,
}

/// Items that are being deleted make it short.
pub struct ItemPage {
    pub items: Vec<Owned>,
    /// Where the next page starts, if there is one.
    pub next_after: Option<ItemId>,
}

impl Stores {
    /// Checks every store. One that has been in use and is unreachable now does not stop the others:
    /// [`Self::probe`] checks it when it returns.
    pub async fn open(
        settings: &BTreeMap<StoreName, StoreSettings>,
        migrate: Migrate,
        metrics: &Arc<Metrics>,
    ) -> Result<Arc<Self>, SetupError> {
        let mut all = vec![];
        for (name, settings) in settings {
            let refuse = |bad| SetupError::new(name, settings.explain(bad));
            let database = driver::open(name, settings, metrics).map_err(refuse)?;
            all.push(Arc::new(Store::new(name, database, settings.dialect().map_err(refuse)?, settings)));
        }
        Self::verify(all, migrate).await.map(Arc::new)
    }

    pub(super) async fn verify(mut all: Vec<Arc<Store>>, migrate: Migrate) -> Result<Self, SetupError> {
        all.sort_by_key(|store| store.name.as_str() != NORMAL);
        let (normal, hot) = all.split_first().expect("the configuration requires `normal`");
        let deployment = setup::verify_all(normal, hot, migrate).await?;
        Ok(Self {
            all,
            hasher: SlotHasher::new(&deployment),
            deployment,
            migrate,
            routes: Cache::new(ROUTES_MAX),
            next_failure_log: Mutex::new(Instant::now()),
        })
    }

    pub fn all(&self) -> &[Arc<Store>] {
        &self.all
    }

    pub fn normal(&self) -> &Arc<Store> {
        &self.all[0]
    }

    /// All but `normal`.
    pub fn hot(&self) -> &[Arc<Store>] {
        &self.all[1..]
    }

    pub fn hasher(&self) -> &SlotHasher {
        &self.hasher
    }

    pub fn named(&self, name: &StoreName) -> Result<&Arc<Store>, Invalid> {
        let unknown = || Invalid(format!("no store is named {:?}; there are {}", name.as_str(), self.names()));
        self.all.iter().find(|store| store.name == *name).ok_or_else(unknown)
    }

    fn names(&self) -> String {
        self.all.iter().map(|store| store.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Where the item was last seen.
    pub fn route(&self, item: &ItemId) -> Option<Arc<Store>> {
        self.routes.get(item)
    }

    /// Reads the store's clock, and notes whether it answered.
    pub async fn probe(&self, store: &Store) -> Result<Timestamp, SetupError> {
        let was_healthy = store.is_healthy();
        let now = self.verified_clock(store).await;
        store.healthy.store(now.is_ok(), Relaxed);
        store.up.store(now.is_ok() && !store.write_faults.are_present(), Relaxed);
        match &now {
            Err(error) if was_healthy => tracing::error!(%error, "a store is down"),
            Ok(_) if !was_healthy => tracing::info!(store = %store.name, "the store is back"),
            _ => {}
        }
        now
    }

    async fn verified_clock(&self, store: &Store) -> Result<Timestamp, SetupError> {
        if !store.verified.load(Relaxed) {
            setup::verify_known(store, &self.deployment, self.migrate).await?;
        }
        store.clock().await.map_err(SetupError::caused_in(store))
    }

    /// At most ten lines a second, however many requests an outage hits. The metrics count them all.
    pub fn log_failure(&self, item: Option<&ItemId>, error: &StoreError) {
        let mut next = self.next_failure_log.lock();
        if Instant::now() >= *next {
            *next = Instant::now() + FAILURE_LOG_GAP;
            tracing::warn!(item = item.map(ItemId::as_str), %error, "a store failed a request");
        }
    }

    /// Reads from the item's owner. `None` means that there is no such item.
    pub async fn read(&self, item: &ItemId, wanted: &Arc<Wanted>) -> Result<Option<Owned>> {
        let Some(store) = self.route(item) else { return self.find_owner(item, wanted, None).await };
        let unreachable = match store.read(item, wanted).await {
            Ok(Some(snapshot)) if snapshot.item.placement.owns() => return Ok(Some(Owned { store, snapshot })),
            Ok(_) => {
                self.routes.remove(item);
                None
            }
            // The item may have left that store before it went down.
            Err(error) => Some((store, error)),
        };
        self.find_owner(item, wanted, unreachable).await
    }

    async fn find_owner(
        &self,
        item: &ItemId,
        wanted: &Arc<Wanted>,
        unreachable: Option<(Arc<Store>, StoreError)>,
    ) -> Result<Option<Owned>> {
        let (skipped, known_failure) = unreachable.unzip();
        let is_skipped = |store| skipped.as_ref().is_some_and(|skipped| Arc::ptr_eq(store, skipped));
        let asked: Vec<_> = self.all.iter().filter(|store| !is_skipped(store)).collect();
        for _ in 0..SEARCHES_MAX {
            let mut search = Search::run(&asked, item, wanted, known_failure.clone()).await;
            if let Some(owner) = search.take_clear_owner() {
                self.routes.insert(item.clone(), owner.store.clone());
                return Ok(Some(owner));
            }
            if search.proves_no_such_item() {
                return Ok(None);
            }
            if self.finish_hand_over(&search.others).await? {
                continue;
            }
            if let Some(failure) = search.failure {
                return Err(failure);
            }
        }
        Err(StoreError::Corrupt(format!(
            "item {:?} has no one clear owner among {}; run `hotspot-migrator verify`",
            item.as_str(),
            self.names()
        )))
    }

    /// Activates the target of a move whose migrator stopped after the hand-over.
    async fn finish_hand_over(&self, rows: &[Owned]) -> Result<bool> {
        let seen: Vec<_> = rows.iter().map(|row| PlacementRow::of(&row.store.name, &row.snapshot)).collect();
        let Some(Step::Turn { store, transition, .. }) = moves::finish_hand_over(&seen) else { return Ok(false) };
        let item = rows[0].snapshot.item.number;
        self.named(&store)?.placements().apply(item, &transition).await.map_err(StoreError::of_a_read)
    }

    /// Reads rows of an item from its owner, and returns them with a snapshot taken just before.
    ///
    /// A store purges an item only after it has moved away, and it can come back only under a later
    /// epoch. So an owner with the same epoch before and after had every row in between.
    pub async fn page<T, Page: Future<Output = Result<T>>>(
        &self,
        item: &ItemId,
        page: impl Fn(Arc<Store>, Item) -> Page,
    ) -> Result<Option<(Owned, T)>> {
        self.page_after_reading(item, &Wanted::item(), page).await
    }

    /// As [`Self::page`], with `wanted` in the snapshot.
    pub async fn page_after_reading<T, Page: Future<Output = Result<T>>>(
        &self,
        item: &ItemId,
        wanted: &Arc<Wanted>,
        page: impl Fn(Arc<Store>, Item) -> Page,
    ) -> Result<Option<(Owned, T)>> {
        for _ in 0..SEARCHES_MAX {
            let Some(before) = self.read(item, wanted).await? else { return Ok(None) };
            let rows = page(before.store.clone(), before.snapshot.item.clone()).await;
            let Item { number, placement, .. } = &before.snapshot.item;
            let is_same_owner = |after: Item| {
                after.number == *number && after.placement.owns() && after.placement.epoch == placement.epoch
            };
            if before.store.read(item, wanted).await?.is_some_and(|after| is_same_owner(after.item)) {
                return Ok(Some((before, rows?)));
            }
        }
        Err(StoreError::Unavailable("the item keeps moving between stores".into()))
    }

    /// A page of the items whose ids start with `prefix`, with their details, each from its owner.
    pub async fn items(&self, prefix: &str, after: Option<&ItemId>, limit: usize) -> Result<ItemPage> {
        let mut ids = self.normal().items().page_with_prefix(prefix, after, limit + 1).await?;
        let next_after = (ids.len() > limit).then(|| ids[limit - 1].clone());
        ids.truncate(limit);
        let items = self.read_each(&ids, &Wanted::details()).await?.into_iter().flatten().collect();
        Ok(ItemPage { items, next_after })
    }

    /// The reads run together, so they share statements.
    pub async fn read_each(&self, items: &[ItemId], wanted: &Arc<Wanted>) -> Result<Vec<Option<Owned>>> {
        futures_util::future::try_join_all(items.iter().map(|item| self.read(item, wanted))).await
    }
}
