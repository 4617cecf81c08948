//! All of a deployment's stores, and the way to an item's owner.
//!
//! There is no directory to keep in step: the owner is the store whose row says so.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use quick_cache::sync::Cache;

use super::{Migrate, Result, SetupError, Store, StoreError, StoreSettings, Wanted};
use crate::domain::moves::{self, Row, Step};
use crate::domain::{Invalid, Item, ItemId, Snapshot, StoreName, Timestamp};
use crate::metrics::Metrics;

/// The store in which every item is created, which keeps ids unique.
pub const NORMAL: &str = "normal";
const ROUTES_MAX: usize = 100_000;
/// Stores are asked at slightly different moments, so a search can miss an item that is changing hands.
const SEARCHES_MAX: usize = 5;
/// How long a search that has found an owner waits for a second one to own up.
const SECOND_OPINION: Duration = Duration::from_millis(100);

pub struct Stores {
    /// `normal` comes first.
    all: Vec<Arc<Store>>,
    deployment: String,
    migrate: Migrate,
    routes: Cache<ItemId, Arc<Store>>,
}

/// A snapshot from the store that owned the item when it was taken.
pub struct Owned {
    pub store: Arc<Store>,
    pub snapshot: Snapshot,
}

#[derive(Default)]
struct Search {
    owners: Vec<Owned>,
    others: Vec<Owned>,
    failure: Option<StoreError>,
    normal_lacks_it: bool,
}

impl Stores {
    /// Checks every store. One that has been in use and is unreachable now does not stop the others:
    /// [`Self::probe`] checks it when it returns.
    pub async fn open(
        settings: &BTreeMap<StoreName, StoreSettings>,
        migrate: Migrate,
        metrics: &Arc<Metrics>,
    ) -> Result<Arc<Self>, SetupError> {
        let stores = settings.iter().map(|(name, settings)| Store::new(name, settings, metrics).map(Arc::new));
        Self::verify(stores.collect::<Result<_, _>>()?, migrate).await
    }

    pub(super) async fn verify(mut all: Vec<Arc<Store>>, migrate: Migrate) -> Result<Arc<Self>, SetupError> {
        all.sort_by_key(|store| store.name.as_str() != NORMAL);
        let (normal, others) = all.split_first().expect("the configuration requires `normal`");
        let deployment = normal.verify(None, migrate).await?;
        let known = normal.known_stores().await?;
        for store in others {
            if !known.contains(&store.name) {
                store.verify(Some(&deployment), migrate).await?;
                normal.add_known_store(&store.name).await?;
                continue;
            }
            match store.verify_known(&deployment, migrate).await {
                Err(error) if error.passing => tracing::error!(%error, "starting without a store"),
                other => drop(other?),
            }
        }
        Ok(Arc::new(Self { all, deployment, migrate, routes: Cache::new(ROUTES_MAX) }))
    }

    pub fn all(&self) -> &[Arc<Store>] {
        &self.all
    }

    pub fn normal(&self) -> &Arc<Store> {
        &self.all[0]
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
        let now = async {
            if !store.verified.load(Relaxed) {
                store.verify_known(&self.deployment, self.migrate).await?;
            }
            store.clock().await.map_err(|error| SetupError::caused(&store.name, &error))
        }
        .await;
        store.healthy.store(now.is_ok(), Relaxed);
        match (was_healthy, &now) {
            (true, Err(error)) => tracing::error!(%error, "a store is down"),
            (false, Ok(_)) => tracing::info!(store = %store.name, "the store is back"),
            _ => {}
        }
        now
    }

    /// Reads from the item's owner. `None` means that there is no such item.
    pub async fn read(&self, item: &ItemId, wanted: &Arc<Wanted>) -> Result<Option<Owned>> {
        let mut unreachable = None;
        if let Some(store) = self.route(item) {
            match store.read(item, wanted).await {
                Ok(Some(snapshot)) if snapshot.item.placement.owns() => return Ok(Some(Owned { store, snapshot })),
                Ok(_) => drop(self.routes.remove(item)),
                // The item may have left that store before it went down.
                Err(error) => unreachable = Some((store, error)),
            }
        }
        for _ in 0..SEARCHES_MAX {
            let mut search = self.search(item, wanted, unreachable.as_ref()).await;
            let owners = search.owners.len();
            // A later epoch elsewhere means a move since, or an owner restored from an old backup.
            let epoch = |row: &Owned| row.snapshot.item.placement.epoch;
            if owners == 1 && search.others.iter().all(|other| epoch(other) <= epoch(&search.owners[0])) {
                self.routes.insert(item.clone(), search.owners[0].store.clone());
                return Ok(search.owners.pop());
            }
            if owners == 0 && search.others.is_empty() && search.normal_lacks_it {
                return Ok(None);
            }
            let activated = self.finish_hand_over(&search.others).await?;
            if let Some(failure) = search.failure.filter(|_| !activated) {
                return Err(failure);
            }
        }
        let (item, stores) = (item.as_str(), self.names());
        Err(StoreError::Corrupt(format!(
            "item {item:?} has no one clear owner among {stores}; run `hotspot-migrator verify`"
        )))
    }

    async fn search(&self, item: &ItemId, wanted: &Arc<Wanted>, skip: Option<&(Arc<Store>, StoreError)>) -> Search {
        let mut search = Search { failure: skip.map(|(_, error)| error.clone()), ..Search::default() };
        let asked = self.all.iter().filter(|store| skip.is_none_or(|(skipped, _)| !Arc::ptr_eq(store, skipped)));
        let mut healthy_pending = asked.clone().filter(|store| store.is_healthy()).count();
        let ask = |store: &Arc<Store>| {
            let (store, healthy) = (store.clone(), store.is_healthy());
            async move { (store.read(item, wanted).await, store, healthy) }
        };
        let mut answers: FuturesUnordered<_> = asked.map(ask).collect();
        loop {
            let next = match (!search.owners.is_empty() || search.normal_lacks_it, healthy_pending) {
                (false, _) => answers.next().await,
                (true, 0) => None,
                (true, _) => tokio::time::timeout(SECOND_OPINION, answers.next()).await.unwrap_or(None),
            };
            let Some((answer, store, healthy)) = next else { return search };
            healthy_pending = healthy_pending.saturating_sub(healthy.into());
            match answer {
                Ok(Some(snapshot)) if snapshot.item.placement.owns() => search.owners.push(Owned { store, snapshot }),
                Ok(Some(snapshot)) => search.others.push(Owned { store, snapshot }),
                Ok(None) => search.normal_lacks_it |= Arc::ptr_eq(&store, self.normal()),
                Err(error) => search.failure = Some(error),
            }
        }
    }

    /// Activates the target of a move whose migrator stopped after the hand-over.
    async fn finish_hand_over(&self, rows: &[Owned]) -> Result<bool> {
        let seen: Vec<_> = rows.iter().map(|row| Row::of(&row.store.name, &row.snapshot)).collect();
        let Some(Step::Turn { store, transition, .. }) = moves::finish_hand_over(&seen) else { return Ok(false) };
        let target = self.named(&store)?;
        target.transition(rows[0].snapshot.item.number, &transition).await.map_err(StoreError::of_a_read)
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
        for _ in 0..SEARCHES_MAX {
            let Some(before) = self.read(item, &Wanted::item()).await? else { return Ok(None) };
            let rows = page(before.store.clone(), before.snapshot.item.clone()).await;
            let after = before.store.read(item, &Wanted::item()).await?.map(|snapshot| snapshot.item.placement);
            if after.is_some_and(|after| after.owns() && after.epoch == before.snapshot.item.placement.epoch) {
                return Ok(Some((before, rows?)));
            }
        }
        Err(StoreError::Unavailable("the item keeps moving between stores".into()))
    }

    /// A page of all items with their details, each from its owner.
    pub async fn items(&self, after: Option<&ItemId>, limit: usize) -> Result<Vec<Owned>> {
        let ids = self.normal().item_ids(after, limit).await?;
        Ok(self.read_each(&ids, &Wanted::details()).await?.into_iter().flatten().collect())
    }

    /// The reads run together, so they share statements.
    pub async fn read_each(&self, items: &[ItemId], wanted: &Arc<Wanted>) -> Result<Vec<Option<Owned>>> {
        futures_util::future::try_join_all(items.iter().map(|item| self.read(item, wanted))).await
    }
}
