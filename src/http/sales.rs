//! The public view of a sale, served from memory. However many ask, an item is read once a second.
//!
//! No order is decided from what is cached here.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hyper::HeaderMap;
use hyper::header::{CACHE_CONTROL, HeaderValue};
use quick_cache::sync::{Cache, EntryAction, EntryResult};
use serde::Serialize;
use utoipa::ToSchema;

use super::problem::Problem;
use super::resource::Resource;
use super::{Api, Result, output};
use crate::domain::{
    Currency, Description, HoldSeconds, ItemId, Money, Phase, Quantity, Refusal, Rules, Snapshot, Timestamp, Title,
};
use crate::queue::Failure;
use crate::store::{self, Wanted};

const FRESH_FOR: Duration = Duration::from_secs(1);
const CACHEABLE: &str = "public, max-age=1";
const ITEMS_MAX: usize = 10_000;

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SaleState {
    NotStarted,
    Open,
    /// May pass, when a hold runs out or the shop restocks.
    SoldOut,
    Ended,
}

/// Holds no clock, so that its ETag lasts until something changes. The `Date` header tells the time.
#[derive(Serialize, ToSchema)]
#[schema(as = Sale)]
struct SaleView<'a> {
    id: &'a ItemId,
    state: SaleState,
    available: i64,
    title: Option<&'a Title>,
    description: Option<&'a Description>,
    price: Option<Money>,
    currency: Option<&'a Currency>,
    per_buyer_limit: Option<Quantity>,
    starts_at: Option<Timestamp>,
    ends_at: Option<Timestamp>,
    hold_seconds: Option<HoldSeconds>,
    challenge: bool,
    /// Where a buyer with a hold goes to pay.
    #[serde(skip_serializing_if = "Option::is_none")]
    checkout_url: Option<&'a str>,
}

/// A public item as it was a moment ago.
pub(super) struct Sale {
    snapshot: Snapshot,
    arrived: Instant,
    view: Resource,
}

impl Sale {
    fn new(snapshot: Snapshot, checkout_url: Option<&str>) -> Self {
        let Snapshot { item, details, now, .. } = &snapshot;
        let (rules, available) = (&item.rules, item.counters.available);
        let view = SaleView {
            id: &item.id,
            state: match rules.phase(*now) {
                Phase::NotStarted { .. } => SaleState::NotStarted,
                Phase::Open if available == 0 => SaleState::SoldOut,
                Phase::Open => SaleState::Open,
                Phase::Ended { .. } => SaleState::Ended,
            },
            available,
            title: details.title.as_ref(),
            description: details.description.as_ref(),
            price: rules.price,
            currency: rules.currency.as_ref(),
            per_buyer_limit: rules.per_buyer_limit,
            starts_at: rules.starts_at,
            ends_at: rules.ends_at,
            hold_seconds: rules.hold_seconds,
            challenge: rules.challenge,
            checkout_url,
        };
        let body = serde_json::to_vec(&view).expect("wire types always serialize");
        Self { view: Resource::new(output::JSON, CACHEABLE, body.into()), arrived: Instant::now(), snapshot }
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
enum Found {
    Public(Arc<Sale>),
    /// Missing or not public. Nothing here knows which, so nothing can tell.
    Nothing,
    Failed,
}

/// One read of an item, finished or not, that all who ask share.
struct Reading {
    started: Instant,
    found: Shared<BoxFuture<'static, Found>>,
}

impl Reading {
    /// One that is still under way serves too, so that a slow store gets no second read.
    fn serves(&self) -> bool {
        self.started.elapsed() < FRESH_FOR || self.found.peek().is_none()
    }
}

pub(super) struct Sales(Cache<ItemId, Arc<Reading>>);

impl Default for Sales {
    fn default() -> Self {
        Self(Cache::new(ITEMS_MAX))
    }
}

impl Api {
    /// `None` if the item is missing or not public.
    pub(super) async fn sale(self: &Arc<Self>, item: &ItemId) -> Result<Option<Arc<Sale>>> {
        let reading = self.sales.0.get(item).filter(|reading| reading.serves()).unwrap_or_else(|| self.renew(item));
        let found = match reading.found.peek() {
            Some(found) => found.clone(),
            None => reading.found.clone().await,
        };
        match found {
            Found::Public(sale) => Ok(Some(sale)),
            Found::Nothing => Ok(None),
            Found::Failed => Err(Failure::Unavailable.into()),
        }
    }

    /// Looks again under the entry's lock, so that of all who found it stale only one starts a read.
    fn renew(self: &Arc<Self>, item: &ItemId) -> Arc<Reading> {
        let replace = |_: &ItemId, reading: &mut Arc<Reading>| {
            if !reading.serves() {
                *reading = self.start_reading(item, reading.found.peek().cloned());
            }
            EntryAction::Retain(reading.clone())
        };
        match self.sales.0.entry(item, None, replace) {
            EntryResult::Retained(reading) => reading,
            EntryResult::Vacant(place) => {
                let reading = self.start_reading(item, None);
                _ = place.insert(reading.clone());
                reading
            }
            _ => unreachable!("the entry is retained, and there is no time-out"),
        }
    }

    fn start_reading(self: &Arc<Self>, item: &ItemId, before: Option<Found>) -> Arc<Reading> {
        let (api, item, started) = (self.clone(), item.clone(), Instant::now());
        let read = async move {
            api.read_sale(&item, before.as_ref()).await.unwrap_or_else(|error| {
                api.stores.log_failure(Some(&item), &error);
                // An outage of its store must not give a hidden item away.
                before.filter(|before| matches!(before, Found::Nothing)).unwrap_or(Found::Failed)
            })
        };
        let found = read.boxed().shared();
        // A task sees it through, even if all who asked have left.
        tokio::spawn(found.clone());
        Arc::new(Reading { started, found })
    }

    /// Reads the title and description only when they may have changed.
    async fn read_sale(&self, item: &ItemId, before: Option<&Found>) -> store::Result<Found> {
        let read = async |wanted: Arc<Wanted>| -> store::Result<_> {
            let snapshot = self.stores.read(item, &wanted).await?.map(|owned| owned.snapshot);
            Ok(snapshot.filter(|snapshot| snapshot.item.rules.public))
        };
        let snapshot = match before {
            Some(Found::Public(before)) => match read(Wanted::item()).await? {
                Some(snapshot) if snapshot.item.rules_revision == before.snapshot.item.rules_revision => {
                    Some(Snapshot { details: before.snapshot.details.clone(), ..snapshot })
                }
                _ => read(Wanted::details()).await?,
            },
            _ => read(Wanted::details()).await?,
        };
        let sale = snapshot.map(|snapshot| Sale::new(snapshot, self.buyers.checkout_url.as_deref()));
        Ok(sale.map_or(Found::Nothing, |sale| Found::Public(Arc::new(sale))))
    }
}

/// Read the public view of a sale
///
/// Up to a second old, and cacheable for another. An item that is not public is not found.
#[utoipa::path(get, path = "/v1/sales/{item}", operation_id = "get_sale", security(()),
    params(("item" = ItemId, Path), ("If-None-Match" = Option<String>, Header, nullable = false)),
    responses(
        (status = 200, description = "The sale", body = SaleView, headers(("ETag" = String))),
        (status = 304, description = "Unchanged"),
    ))]
pub(super) async fn get(api: &Arc<Api>, item: &ItemId, request: &HeaderMap) -> Result {
    let missing = || Problem::from(Refusal::NoSuchItem).with_header(CACHE_CONTROL, HeaderValue::from_static(CACHEABLE));
    Ok(api.sale(item).await?.ok_or_else(missing)?.view.serve(request))
}
