//! Creating, reading and changing items, and adjusting their stock.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper::StatusCode;
use hyper::header::LOCATION;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::output::{self, List};
use super::problem::{Code, Problem};
use super::route::location;
use super::server::Request;
use super::{Api, Result, input};
use crate::domain::{
    self, Adjust, Command, Counters, Currency, Delta, Description, Details, HoldSeconds, ItemId, Key, Money, Note,
    Outcome, Patch, Quantity, Rules, Stock, StockChange, StoreName, Timestamp, Title,
};
use crate::store::{Owned, StoreError, Wanted, create_items};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewItem {
    id: ItemId,
    stock: Stock,
    title: Option<Title>,
    description: Option<Description>,
    price: Option<Money>,
    currency: Option<Currency>,
    /// In units, over all of a buyer's reserved and confirmed orders.
    per_buyer_limit: Option<Quantity>,
    starts_at: Option<Timestamp>,
    ends_at: Option<Timestamp>,
    /// If set, an order is reserved for this long and must be confirmed.
    hold_seconds: Option<HoldSeconds>,
    /// Whether buyers may order with their own tokens. Needs `per_buyer_limit` and `hold_seconds`.
    #[serde(default)]
    public: bool,
    /// Whether a buyer with a token must solve a challenge first.
    #[serde(default)]
    challenge: bool,
    /// `normal` if left out.
    store: Option<StoreName>,
}

/// A field that is left out stays as it is. Null clears it.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct ItemPatch {
    #[serde(deserialize_with = "present")]
    title: Option<Option<Title>>,
    #[serde(deserialize_with = "present")]
    description: Option<Option<Description>>,
    #[serde(deserialize_with = "present")]
    price: Option<Option<Money>>,
    #[serde(deserialize_with = "present")]
    currency: Option<Option<Currency>>,
    #[serde(deserialize_with = "present")]
    per_buyer_limit: Option<Option<Quantity>>,
    #[serde(deserialize_with = "present")]
    starts_at: Option<Option<Timestamp>>,
    #[serde(deserialize_with = "present")]
    ends_at: Option<Option<Timestamp>>,
    #[serde(deserialize_with = "present")]
    hold_seconds: Option<Option<HoldSeconds>>,
    #[serde(deserialize_with = "present")]
    #[schema(nullable = false)]
    public: Option<bool>,
    #[serde(deserialize_with = "present")]
    #[schema(nullable = false)]
    challenge: Option<bool>,
}

/// Tells a null from a field that is left out.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// What people try to patch and cannot.
#[derive(Deserialize)]
struct NotPatchable {
    #[serde(alias = "available")]
    stock: Option<IgnoredAny>,
    store: Option<IgnoredAny>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Item)]
pub(super) struct ItemView<'a> {
    id: &'a ItemId,
    available: i64,
    reserved: i64,
    sold: i64,
    title: Option<&'a Title>,
    description: Option<&'a Description>,
    price: Option<Money>,
    currency: Option<&'a Currency>,
    per_buyer_limit: Option<Quantity>,
    starts_at: Option<Timestamp>,
    ends_at: Option<Timestamp>,
    hold_seconds: Option<HoldSeconds>,
    public: bool,
    challenge: bool,
    store: &'a StoreName,
}

impl<'a> ItemView<'a> {
    fn new(id: &'a ItemId, counters: Counters, rules: &'a Rules, details: &'a Details, store: &'a StoreName) -> Self {
        Self {
            id,
            available: counters.available,
            reserved: counters.reserved,
            sold: counters.sold,
            title: details.title.as_ref(),
            description: details.description.as_ref(),
            price: rules.price,
            currency: rules.currency.as_ref(),
            per_buyer_limit: rules.per_buyer_limit,
            starts_at: rules.starts_at,
            ends_at: rules.ends_at,
            hold_seconds: rules.hold_seconds,
            public: rules.public,
            challenge: rules.challenge,
            store,
        }
    }

    pub fn of(Owned { store, snapshot }: &'a Owned) -> Self {
        Self::new(&snapshot.item.id, snapshot.item.counters, &snapshot.item.rules, &snapshot.details, store.name())
    }
}

/// Create an item
#[utoipa::path(post, path = "/v1/items", operation_id = "create_item", request_body = NewItem,
    responses((status = 201, description = "The item", body = ItemView)))]
pub(super) async fn create(api: &Api, request: Request) -> Result {
    let body: NewItem = input::json(&input::body(request.into_body(), input::ITEM_BYTES_MAX).await?)?;
    let NewItem { id, stock, title, description, store, price, currency, per_buyer_limit, starts_at, ends_at, .. } =
        body;
    let (hold_seconds, public, challenge) = (body.hold_seconds, body.public, body.challenge);
    let rules = Rules { price, currency, per_buyer_limit, starts_at, ends_at, hold_seconds, public, challenge };
    rules.check()?;
    let owner = store.as_ref().map_or(Ok(api.stores.normal()), |name| api.stores.named(name));
    let owner = owner.map_err(|reason| Problem::invalid("store", reason))?;

    let item = domain::NewItem { id, stock, rules, details: Details { title, description }, store };
    // On a task of its own, so that a client that leaves does not stop it between two stores.
    let (stores, items) = (api.stores.clone(), [item.clone()]);
    match tokio::spawn(async move { create_items(&stores, &items).await }).await {
        Ok(Ok(())) => {}
        Ok(Err(StoreError::Conflict)) => return Err(Problem::new(Code::ItemExists, "an item with this id exists")),
        Ok(Err(error)) => return Err(api.failed(Some(&item.id), &error)),
        Err(panic) => return Err(api.failed(Some(&item.id), &StoreError::Unknown(panic.to_string()))),
    }
    let view = ItemView::new(&item.id, Counters::available(stock.get()), &item.rules, &item.details, owner.name());
    let mut response = output::json(StatusCode::CREATED, &view);
    response.headers_mut().insert(LOCATION, location(&item.id, None));
    Ok(response)
}

/// Read an item
///
/// Exact, and never cached.
#[utoipa::path(get, path = "/v1/items/{item}", operation_id = "get_item", params(("item" = ItemId, Path)),
    responses((status = 200, description = "The item", body = ItemView)))]
pub(super) async fn get(api: &Api, item: ItemId) -> Result {
    let owned = api.found(&item, api.stores.read(&item, &Wanted::details()).await)?;
    Ok(output::json(StatusCode::OK, &ItemView::of(&owned)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ItemQuery {
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

/// List the items
///
/// In the byte order of their ids.
#[utoipa::path(get, path = "/v1/items", operation_id = "list_items", params(ItemQuery),
    responses((status = 200, description = "A page of items", body = inline(List<ItemView>))))]
pub(super) async fn list(api: &Api, request: Request) -> Result {
    let ItemQuery { after, limit } = input::query(&request)?;
    let limit = input::page_size(limit)?;
    let decode = |cursor: String| String::from_utf8(URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?.parse::<ItemId>().ok();
    let after = after.map(|cursor| decode(cursor).ok_or_else(input::bad_cursor)).transpose()?;
    let items = api.stores.items(after.as_ref(), limit + 1).await.map_err(|error| api.failed(None, &error))?;
    let page =
        List::page(items.iter().map(ItemView::of).collect(), limit, |item| URL_SAFE_NO_PAD.encode(item.id.as_str()));
    Ok(output::json(StatusCode::OK, &page))
}

/// Change an item's rules
///
/// Orders that exist keep their price and their deadline.
#[utoipa::path(patch, path = "/v1/items/{item}", operation_id = "revise_item", params(("item" = ItemId, Path)),
    request_body = ItemPatch, responses((status = 200, description = "The item", body = ItemView)))]
pub(super) async fn revise(api: &Api, item: ItemId, request: Request) -> Result {
    let body = input::body(request.into_body(), input::ITEM_BYTES_MAX).await?;
    let patch: ItemPatch = input::json(&body).map_err(|problem| match input::json(&body) {
        Ok(NotPatchable { stock: Some(_), .. }) => {
            Problem::invalid("stock", "changes only by a POST to the item's adjustments")
        }
        Ok(NotPatchable { store: Some(_), .. }) => Problem::invalid("store", "changes only by `hotspot-migrator move`"),
        _ => problem,
    })?;
    let ItemPatch {
        title,
        description,
        price,
        currency,
        per_buyer_limit,
        starts_at,
        ends_at,
        hold_seconds,
        public,
        challenge,
    } = patch;
    let patch = Patch {
        title,
        description,
        price,
        currency,
        per_buyer_limit,
        starts_at,
        ends_at,
        hold_seconds,
        public,
        challenge,
    };
    let success = api.queue.submit(&item, Command::Revise(Box::new(patch))).await?;
    let Outcome::Revised(revised) = &success.outcome else { unreachable!("a revision yields an item") };
    let (item, details) = &**revised;
    Ok(output::json(StatusCode::OK, &ItemView::new(&item.id, item.counters, &item.rules, details, &success.store)))
}

/// Either `delta`, or `set` with `expected`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewAdjustment {
    /// Units to add to `available`, or to take from it.
    delta: Option<Delta>,
    /// What `available` is to become.
    set: Option<Stock>,
    /// What `available` must be now, so that a stale form cannot undo a sale.
    expected: Option<Stock>,
    reason: Option<Note>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Adjustment)]
struct AdjustmentView<'a> {
    item: &'a ItemId,
    key: &'a Key,
    delta: i64,
    reason: Option<&'a Note>,
    created_at: Timestamp,
}

/// Adjust an item's stock
#[utoipa::path(post, path = "/v1/items/{item}/adjustments", operation_id = "adjust_stock", request_body = NewAdjustment,
    params(("item" = ItemId, Path), ("Idempotency-Key" = Key, Header)),
    responses((status = 201, description = "The adjustment", body = AdjustmentView)))]
pub(super) async fn adjust(api: &Api, item: ItemId, request: Request) -> Result {
    let key = input::idempotency_key(request.headers());
    let body: NewAdjustment = input::json(&input::body(request.into_body(), input::ORDER_BYTES_MAX).await?)?;
    let change = match (body.delta, body.set, body.expected) {
        (Some(delta), None, None) => StockChange::By(delta),
        (None, Some(set), Some(expected)) => StockChange::To { set, expected },
        (None, Some(_), None) => {
            return Err(Problem::invalid("expected", "`set` needs the `available` that you last read"));
        }
        _ => return Err(Problem::invalid("body", "must hold either `delta`, or `set` with `expected`")),
    };
    let success = api.queue.submit(&item, Command::Adjust(Adjust { key: key?, change, reason: body.reason })).await?;
    let Outcome::Adjustment(adjustment) = &success.outcome else { unreachable!("an adjustment yields itself") };
    let (Adjust { key, change, reason }, created_at) = (&adjustment.request, adjustment.created_at);
    let view = AdjustmentView { item: &item, key, delta: change.delta(), reason: reason.as_ref(), created_at };
    Ok(output::created(&view, success.replayed))
}
