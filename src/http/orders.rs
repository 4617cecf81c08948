//! Placing, reading and changing orders.

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::{HeaderValue, LOCATION, RETRY_AFTER};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::output::{self, List};
use super::problem::{Code, Problem};
use super::route::{Verb, location};
use super::server::{Request, Response};
use super::{Api, Result, input};
use crate::domain::{
    Action, Buyer, Caller, Change, Command, Currency, ItemId, Key, Money, Note, Order, OrderId, Outcome, Purchase,
    Quantity, Refusal, Status, Timestamp,
};
use crate::queue::Success;
use crate::store::{OrderFilter, Wanted};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewOrder {
    /// Required with a key. A buyer token implies it.
    buyer: Option<Buyer>,
    /// 1 if left out.
    #[serde(default = "one")]
    quantity: Quantity,
    reference: Option<Note>,
}

pub(super) fn one() -> Quantity {
    Quantity::ONE
}

#[derive(Serialize, ToSchema)]
#[schema(as = Order)]
pub(super) struct OrderView<'a> {
    id: OrderId,
    item: &'a ItemId,
    buyer: &'a Buyer,
    quantity: Quantity,
    /// The item's price when the order was placed.
    unit_price: Option<Money>,
    currency: Option<&'a Currency>,
    reference: Option<&'a Note>,
    status: Status,
    created_at: Timestamp,
    updated_at: Timestamp,
    /// When the hold ends, or ended. Null unless the order is reserved or expired.
    expires_at: Option<Timestamp>,
}

impl<'a> OrderView<'a> {
    pub fn new(item: &'a ItemId, order: &'a Order) -> Self {
        Self {
            id: order.id,
            item,
            buyer: &order.buyer,
            quantity: order.quantity,
            unit_price: order.unit_price,
            currency: order.currency.as_ref(),
            reference: order.reference(),
            status: order.status,
            created_at: order.created_at,
            updated_at: order.updated_at,
            expires_at: order.expires_at,
        }
    }

    pub fn of(item: &'a ItemId, success: &'a Success) -> Self {
        let Outcome::Order(order) = &success.outcome else { unreachable!("a command on an order yields an order") };
        Self::new(item, order)
    }
}

#[derive(Serialize, ToSchema)]
struct Queued {
    /// Always `queued`.
    status: &'static str,
}

/// Place an order
///
/// A 201 means that the order is durable. Sending the same key and content again returns the same order.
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
pub(super) async fn place(api: &Api, item: ItemId, by: Option<Buyer>, request: Request) -> Result {
    let caller = by.as_ref().map_or(Caller::Shop, |buyer| Caller::Buyer {
        passed_challenge: api.challenges.passed(&item, buyer, request.uri().query()),
    });
    let (key, patience) = (input::idempotency_key(request.headers()), input::patience(request.headers()));
    let NewOrder { buyer, quantity, reference } =
        input::json(&input::body(request.into_body(), input::ORDER_BYTES_MAX).await?)?;
    let buyer = acting_for(buyer, by)?.ok_or_else(|| Problem::invalid("body", "missing field `buyer`"))?;
    let purchase = Purchase { buyer, key: key?, quantity, reference, caller };
    let Some(answer) = api.queue.place(&item, purchase, patience).await else { return Ok(queued()) };
    let success = answer?;
    let order = OrderView::of(&item, &success);
    let mut response = output::created(&order, success.replayed);
    response.headers_mut().insert(LOCATION, location(&item, Some(order.id)));
    Ok(response)
}

/// The buyer that a request is about. `by` is the one in its token, who may name no other.
fn acting_for(named: Option<Buyer>, by: Option<Buyer>) -> Result<Option<Buyer>> {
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
pub(super) async fn get(api: &Api, item: ItemId, id: OrderId, by: Option<Buyer>) -> Result {
    let owned = api.found(&item, api.stores.read(&item, &Wanted::orders(vec![id])).await)?;
    owned.snapshot.item.check_visible_to(by.as_ref())?;
    let order =
        owned.snapshot.orders.first().filter(|order| order.is_visible_to(by.as_ref())).ok_or(Refusal::NoSuchOrder)?;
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
/// A buyer token lists only its own.
#[utoipa::path(get, path = "/v1/items/{item}/orders", operation_id = "list_orders",
    params(("item" = ItemId, Path), OrderQuery),
    responses((status = 200, description = "A page of orders", body = inline(List<OrderView>))))]
pub(super) async fn list(api: &Api, item: ItemId, by: Option<Buyer>, request: Request) -> Result {
    let OrderQuery { buyer, key, status, after, limit } = input::query(&request)?;
    let limit = input::page_size(limit)?;
    let after = after.map_or(Ok(OrderId::default()), |cursor| cursor.parse()).map_err(|_| input::bad_cursor())?;
    let (owned, orders): (_, Vec<_>) = match (acting_for(buyer, by.clone())?, key) {
        (None, Some(_)) => return Err(Problem::invalid("key", "needs `buyer`, since keys are a buyer's own")),
        (Some(buyer), Some(key)) => {
            let wanted = Arc::new(Wanted { buyers: vec![(buyer, key.clone())], ..Wanted::default() });
            let mut owned = api.found(&item, api.stores.read(&item, &wanted).await)?;
            let history = std::mem::take(&mut owned.snapshot.histories).into_iter();
            let fits =
                |order: &Order| order.key == key && order.id > after && status.is_none_or(|it| it == order.status);
            (owned, history.map(Arc::unwrap_or_clone).filter(fits).collect())
        }
        (buyer, None) => {
            let filter = &OrderFilter { buyer, status };
            let page = api.stores.page(&item, |store, item| async move {
                store.orders().page(item.number, filter, after, limit + 1).await
            });
            api.found(&item, page.await)?
        }
    };
    owned.snapshot.item.check_visible_to(by.as_ref())?;
    let views = orders.iter().map(|order| OrderView::new(&item, order)).collect();
    Ok(output::json(StatusCode::OK, &List::page(views, limit, |order| order.id.to_string())))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Confirmation {
    /// Replaces the order's reference, for instance with the payment's id.
    reference: Option<Note>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Extension {
    expires_at: Timestamp,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Empty {}

pub(super) async fn change(
    api: &Api,
    item: ItemId,
    order: OrderId,
    verb: Verb,
    by: Option<Buyer>,
    request: Request,
) -> Result {
    let body = input::body(request.into_body(), input::ORDER_BYTES_MAX).await?;
    let action = match verb {
        Verb::Confirm => confirm(&body),
        Verb::Cancel => cancel(&body),
        Verb::Refund => refund(&body),
        Verb::Extend => extend(&body),
    }?;
    let success = api.queue.submit(&item, Command::Change(Change { order, action, by })).await?;
    Ok(output::json(StatusCode::OK, &OrderView::of(&item, &success)))
}

/// Confirm a reserved order
///
/// The first confirm counts. Repeating it changes nothing.
#[utoipa::path(post, path = "/v1/items/{item}/orders/{id}/confirm", operation_id = "confirm_order",
    params(("item" = ItemId, Path), ("id" = OrderId, Path)), request_body = Option<Confirmation>,
    responses((status = 200, description = "The order", body = OrderView)))]
fn confirm(body: &[u8]) -> Result<Action> {
    input::json(body).map(|Confirmation { reference }| Action::Confirm { reference })
}

/// Cancel a reserved order
///
/// Its units go back on sale. A confirmed order can only be refunded.
#[utoipa::path(post, path = "/v1/items/{item}/orders/{id}/cancel", operation_id = "cancel_order",
    params(("item" = ItemId, Path), ("id" = OrderId, Path)),
    responses((status = 200, description = "The order", body = OrderView)))]
fn cancel(body: &[u8]) -> Result<Action> {
    input::json(body).map(|Empty {}| Action::Cancel)
}

/// Refund a confirmed order
///
/// Its units go back on sale.
#[utoipa::path(post, path = "/v1/items/{item}/orders/{id}/refund", operation_id = "refund_order",
    params(("item" = ItemId, Path), ("id" = OrderId, Path)),
    responses((status = 200, description = "The order", body = OrderView)))]
fn refund(body: &[u8]) -> Result<Action> {
    input::json(body).map(|Empty {}| Action::Refund)
}

/// Extend a hold
///
/// A time before the current deadline changes nothing, so extensions may arrive in any order.
#[utoipa::path(post, path = "/v1/items/{item}/orders/{id}/extend", operation_id = "extend_order",
    params(("item" = ItemId, Path), ("id" = OrderId, Path)), request_body = Extension,
    responses((status = 200, description = "The order", body = OrderView)))]
fn extend(body: &[u8]) -> Result<Action> {
    input::json(body).map(|Extension { expires_at }| Action::Extend { expires_at })
}
