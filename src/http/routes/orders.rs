//! Placing and reading orders.

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::{HeaderValue, LOCATION, RETRY_AFTER};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::{Buyer, Caller, Item, ItemId, Key, Note, OrderId, Purchase, Quantity, Refusal, Status, VariantId};
use crate::http::server::Response;
use crate::http::wire::input;
use crate::http::wire::order::{LineBody, OrderList, OrderView, units};
use crate::http::wire::output;
use crate::http::wire::path::location;
use crate::http::wire::problem::{Code, Problem};
use crate::http::{Api, ApiRequest, Result};
use crate::store::{OrderFilter, OrderPage, Store, Wanted};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewOrder {
    /// Required with a key. A buyer token implies it.
    buyer: Option<Buyer>,
    /// Required if the item has several variants, unless there are `lines`.
    variant: Option<VariantId>,
    /// 1 if left out.
    #[serde(default, deserialize_with = "input::present")]
    #[schema(nullable = false)]
    quantity: Option<Quantity>,
    /// Several variants, all or nothing, in place of `variant` and `quantity`.
    lines: Option<Vec<LineBody>>,
    /// Not with a buyer token.
    reference: Option<Note>,
}

#[derive(Serialize, ToSchema)]
struct Queued {
    /// Always `queued`.
    status: &'static str,
}

/// Place an order
///
/// A 201 means that the order is durable, and that the buyer has its units. Sending the same key and content again
/// returns the same order: in a 409, once it is cancelled, expired or refunded.
#[utoipa::path(post, path = "/v1/items/{item}/orders", operation_id = "place_order", request_body = NewOrder,
    params(
        ("item" = ItemId, Path),
        ("link" = Option<String>, Query, nullable = false, description = "Part of the URL that solving a challenge gives"),
        ("Idempotency-Key" = Key, Header, description = "New for each order, the same for its retries"),
        ("Prefer" = Option<String>, Header, nullable = false, description = "`respond-async, wait=SECONDS`"),
    ),
    responses(
        (status = 201, description = "The order", body = OrderView, headers(
            ("Location" = String, description = "The order's path"),
            ("Idempotent-Replayed" = String, description = "`true` if an earlier request placed it"),
        )),
        (status = 202, description = "Not decided yet. Send the same request again", body = Queued),
    ))]
pub async fn place(api: &Api, item: ItemId, by: Option<Buyer>, request: ApiRequest<'_>) -> Result {
    let caller = match &by {
        Some(buyer) => {
            Caller::Buyer { passed_challenge: api.challenges.passed(&item, buyer, request.head.uri.query()) }
        }
        None => Caller::Shop,
    };
    // A fault in the body is reported before one in the key.
    let key = input::idempotency_key(&request.head.headers);
    let patience = input::patience(&request.head.headers);
    let NewOrder { buyer, variant, quantity, lines, reference } =
        input::json(&input::body(request.body, input::ORDER_BYTES_MAX).await?)?;
    // A buyer's text could pose as a payment in a search.
    if by.is_some() && reference.is_some() {
        return Err(Problem::new(Code::Forbidden, "reference: only the shop may set it"));
    }
    let buyer = acting_for(buyer, by)?.ok_or_else(|| Problem::invalid("body", "missing field `buyer`"))?;
    let (lines, quantity) = units(variant, quantity, lines)?;
    let purchase = Purchase { buyer, key: key?, quantity, lines, reference, caller };
    let Some(answer) = api.queue.place(&item, purchase, patience).await else { return Ok(queued()) };
    let success = answer?;
    let order = OrderView::of_purchase(&item, &success)?;
    let mut response = output::created(&order, success.replayed);
    response.headers_mut().insert(LOCATION, location(&item, Some(order.id)));
    Ok(response)
}

/// The buyer that a request is about. `by` is the one in its token, who may name no other.
pub(super) fn acting_for(named: Option<Buyer>, by: Option<Buyer>) -> Result<Option<Buyer>> {
    match (named, by) {
        (Some(named), Some(by)) if named != by => Err(Problem::new(Code::Forbidden, "buyer: is not the token's buyer")),
        (named, by) => Ok(by.or(named)),
    }
}

fn queued() -> Response {
    let mut response = output::json(StatusCode::ACCEPTED, &Queued { status: "queued" });
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    response.headers_mut().insert("preference-applied", HeaderValue::from_static("respond-async"));
    response
}

/// Read an order
#[utoipa::path(get, path = "/v1/items/{item}/orders/{id}", operation_id = "get_order",
    params(("item" = ItemId, Path), ("id" = OrderId, Path)),
    responses((status = 200, description = "The order", body = OrderView)))]
pub async fn get(api: &Api, item: ItemId, id: OrderId, by: Option<Buyer>) -> Result {
    let owned = api.found(&item, api.stores.read(&item, &Wanted::orders(vec![id])).await)?;
    owned.snapshot.item.check_visible_to(by.as_ref())?;
    let order = owned.snapshot.orders.first().ok_or(Refusal::NoSuchOrder)?;
    if !order.is_visible_to(by.as_ref()) {
        return Err(Refusal::NoSuchOrder.into());
    }
    Ok(output::json(StatusCode::OK, &OrderView::new(&item, order)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OrderQuery {
    buyer: Option<Buyer>,
    /// With `buyer`: finds the order that this idempotency key placed, if any.
    key: Option<Key>,
    status: Option<Status>,
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

/// List an item's orders
///
/// By id, which is nearly but not exactly the order of commit. To follow a sale, read its events.
/// A buyer token lists only its own. With a filter, a page may be short or empty: the list ends where `next` is null.
#[utoipa::path(get, path = "/v1/items/{item}/orders", operation_id = "list_orders",
    params(("item" = ItemId, Path), OrderQuery),
    responses((status = 200, description = "A page of orders", body = OrderList)))]
pub async fn list(api: &Api, item: ItemId, by: Option<Buyer>, request: ApiRequest<'_>) -> Result {
    let OrderQuery { buyer, key, status, after, limit } = input::query(&request)?;
    let limit = input::page_size(limit)?;
    let after = order_cursor(after)?;
    let hasher = api.stores.hasher();
    let buyer = acting_for(buyer, by.clone())?.map(|buyer| (buyer.clone(), hasher.hash(buyer.as_str())));
    let filter = &OrderFilter { buyer, status };
    let (owned, page) = match (&filter.buyer, key) {
        (None, Some(_)) => return Err(Problem::invalid("key", "needs `buyer`, since keys are a buyer's own")),
        (Some((buyer, _)), Some(key)) => {
            let wanted = Arc::new(Wanted { slots: vec![hasher.key_range(buyer, &key)], ..Wanted::default() });
            let mut owned = api.found(&item, api.stores.read(&item, &wanted).await)?;
            let mut orders = std::mem::take(&mut owned.snapshot.in_slots);
            orders.retain(|order| order.key == key && order.id > after && filter.admits(order));
            (owned, OrderPage { orders: orders.into_iter().map(Arc::unwrap_or_clone).collect(), next_after: None })
        }
        (_, None) => {
            let list = |store: Arc<Store>, item: Item| async move {
                store.orders().list(item.number, filter, after, limit).await
            };
            api.found(&item, api.stores.page(&item, list).await)?
        }
    };
    owned.snapshot.item.check_visible_to(by.as_ref())?;
    let data = page.orders.iter().map(|order| OrderView::new(&item, order)).collect();
    Ok(output::json(StatusCode::OK, &OrderList { data, next: page.next_after.map(|id| id.to_string()) }))
}

pub(super) fn order_cursor(after: Option<String>) -> Result<OrderId> {
    match after {
        Some(cursor) => cursor.parse().map_err(|_| input::bad_cursor()),
        None => Ok(OrderId::default()),
    }
}
