//! Confirming, cancelling, refunding and extending an order. They differ only in their bodies.

use hyper::{HeaderMap, StatusCode};
use serde::Deserialize;
use utoipa::ToSchema;

use super::table::Verb;
use crate::domain::{
    Action, Buyer, Change, Command, ItemId, Key, Note, OrderId, Quantity, RefundPart, RefundScope, Timestamp,
};
use crate::http::wire::order::{LineBody, OrderView, units};
use crate::http::wire::{input, output};
use crate::http::{Api, ApiRequest, Result};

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

/// No field may be null, so that a client's missing value never refunds everything.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewRefund {
    /// For an order with at most one line.
    #[serde(default, deserialize_with = "input::present")]
    #[schema(nullable = false)]
    quantity: Option<Quantity>,
    #[serde(default, deserialize_with = "input::present")]
    #[schema(nullable = false)]
    lines: Option<Vec<LineBody>>,
    /// Whether the units go back on sale. True if left out.
    #[serde(default, deserialize_with = "input::present")]
    #[schema(nullable = false)]
    restock: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EmptyBody {}

pub async fn apply(
    api: &Api,
    item: ItemId,
    order: OrderId,
    verb: Verb,
    by: Option<Buyer>,
    request: ApiRequest<'_>,
) -> Result {
    let body = input::body(request.body, input::ORDER_BYTES_MAX).await?;
    let action = match verb {
        Verb::Confirm => confirm(&body),
        Verb::Cancel => cancel(&body),
        Verb::Refund => refund(&body, &request.head.headers),
        Verb::Extend => extend(&body),
    }?;
    let success = api.queue.submit(&item, Command::Change(Change { order, action, by })).await?;
    Ok(output::json(StatusCode::OK, &OrderView::of(&item, &success)))
}

/// Confirm a reserved order
///
/// The first confirm counts. Repeating it changes nothing.
#[utoipa::path(post, path = "/v1/items/{item}/orders/{id}/confirm", operation_id = "confirm_order", tag = "orders",
    params(("item" = ItemId, Path), ("id" = OrderId, Path)), request_body = Confirmation,
    responses((status = 200, description = "The order", body = OrderView)))]
fn confirm(body: &[u8]) -> Result<Action> {
    input::json(body).map(|Confirmation { reference }| Action::Confirm { reference })
}

/// Cancel a reserved order
///
/// Its units go back on sale. A confirmed order can only be refunded.
#[utoipa::path(post, path = "/v1/items/{item}/orders/{id}/cancel", operation_id = "cancel_order", tag = "orders",
    params(("item" = ItemId, Path), ("id" = OrderId, Path)),
    responses((status = 200, description = "The order", body = OrderView)))]
fn cancel(body: &[u8]) -> Result<Action> {
    input::json(body).map(|EmptyBody {}| Action::Cancel)
}

/// Refund a confirmed order, or a part of it
///
/// Without `quantity` or `lines` it refunds all that is left, and needs no key.
#[utoipa::path(post, path = "/v1/items/{item}/orders/{id}/refund", operation_id = "refund_order", tag = "orders",
    params(
        ("item" = ItemId, Path), ("id" = OrderId, Path),
        ("Idempotency-Key" = Option<Key>, Header, nullable = false, description = "Required with `quantity` or `lines`"),
    ),
    request_body = NewRefund,
    responses((status = 200, description = "The order", body = OrderView)))]
fn refund(body: &[u8], headers: &HeaderMap) -> Result<Action> {
    let NewRefund { quantity, lines, restock } = input::json(body)?;
    let key = input::idempotency_key(headers);
    let scope = if quantity.is_some() || lines.is_some() {
        let (lines, quantity) = units(None, quantity, lines)?;
        RefundScope::Part(Box::new(RefundPart { key: key?, quantity, lines }))
    } else {
        RefundScope::Rest(key.ok())
    };
    Ok(Action::Refund { scope, restock: restock.unwrap_or(true) })
}

/// Extend a hold
///
/// A time before the current deadline changes nothing, so extensions may arrive in any order.
#[utoipa::path(post, path = "/v1/items/{item}/orders/{id}/extend", operation_id = "extend_order", tag = "orders",
    params(("item" = ItemId, Path), ("id" = OrderId, Path)), request_body = Extension,
    responses((status = 200, description = "The order", body = OrderView)))]
fn extend(body: &[u8]) -> Result<Action> {
    input::json(body).map(|Extension { expires_at }| Action::Extend { expires_at })
}
