//! Adjusting an item's stock.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{Adjust, Command, Delta, ItemId, Key, Note, Outcome, Stock, StockChange, Timestamp};
use crate::http::wire::problem::Problem;
use crate::http::wire::{input, output};
use crate::http::{Api, ApiRequest, Result};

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
#[utoipa::path(post, path = "/v1/items/{item}/adjustments", operation_id = "adjust_stock", tag = "items",
    request_body = NewAdjustment, params(("item" = ItemId, Path), ("Idempotency-Key" = Key, Header)),
    responses((status = 201, description = "The adjustment", body = AdjustmentView)))]
pub async fn create(api: &Api, item: ItemId, request: ApiRequest<'_>) -> Result {
    // A fault in the body is reported before one in the key.
    let key = input::idempotency_key(&request.head.headers);
    let body: NewAdjustment = input::json(&input::body(request.body, input::ORDER_BYTES_MAX).await?)?;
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
    let Adjust { key, change, reason } = &adjustment.request;
    let created_at = adjustment.created_at;
    let view = AdjustmentView { item: &item, key, delta: change.delta(), reason: reason.as_ref(), created_at };
    Ok(output::created(&view, success.replayed))
}
