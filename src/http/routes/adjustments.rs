//! Adjusting an item's stock, and listing its adjustments.

use std::sync::Arc;

use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::{
    Adjust, Adjustment, Command, Delta, Item, ItemId, Key, Note, Outcome, Stock, StockChange, Timestamp, VariantId,
};
use crate::http::wire::output::{self, list_of};
use crate::http::wire::problem::Problem;
use crate::http::wire::{cursor, input};
use crate::http::{Api, ApiRequest, Result};
use crate::store::Store;

/// One of `delta`, `set` with `expected`, and `on_hand`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewAdjustment {
    /// Whose stock changes. Without it, the item's own stock or capacity does.
    variant: Option<VariantId>,
    /// Units to add to `own_available`, or to take from it.
    delta: Option<Delta>,
    /// What `own_available` is to become.
    set: Option<Stock>,
    /// What `own_available` must be now, so that a stale form cannot undo a sale.
    expected: Option<Stock>,
    /// What `own_available` and `reserved` together are to become.
    on_hand: Option<Stock>,
    reason: Option<Note>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Adjustment)]
pub struct AdjustmentView<'a> {
    item: &'a ItemId,
    variant: Option<&'a VariantId>,
    key: &'a Key,
    delta: Delta,
    reason: Option<&'a Note>,
    created_at: Timestamp,
}

list_of!(AdjustmentView as AdjustmentList);

impl<'a> AdjustmentView<'a> {
    fn new(item: &'a ItemId, Adjustment { variant, key, delta, reason, created_at, .. }: &'a Adjustment) -> Self {
        Self { item, variant: variant.as_ref(), key, delta: *delta, reason: reason.as_ref(), created_at: *created_at }
    }
}

/// Adjust an item's stock
#[utoipa::path(post, path = "/v1/items/{item}/adjustments", operation_id = "adjust_stock", tag = "items",
    request_body = NewAdjustment, params(("item" = ItemId, Path), ("Idempotency-Key" = Key, Header)),
    responses((status = 201, description = "The adjustment", body = AdjustmentView)))]
pub async fn create(api: &Api, item: ItemId, request: ApiRequest<'_>) -> Result {
    // A fault in the body is reported before one in the key.
    let key = input::idempotency_key(&request.head.headers);
    let body: NewAdjustment = input::json(&input::body(request.body, input::ORDER_BYTES_MAX).await?)?;
    let change = match (body.delta, body.set, body.expected, body.on_hand) {
        (Some(delta), None, None, None) => StockChange::By(delta),
        (None, Some(set), Some(expected), None) => StockChange::To { set, expected },
        (None, None, None, Some(on_hand)) => StockChange::OnHand(on_hand),
        (None, Some(_), None, None) => {
            return Err(Problem::invalid("expected", "`set` needs the `own_available` that you last read"));
        }
        _ => return Err(Problem::invalid("body", "must hold either `delta`, or `set` with `expected`, or `on_hand`")),
    };
    let adjust = Adjust { key: key?, variant: body.variant, change, reason: body.reason };
    let success = api.queue.submit(&item, Command::Adjust(adjust)).await?;
    let Outcome::Adjustment(adjustment) = &success.outcome else { unreachable!("an adjustment yields itself") };
    Ok(output::created(&AdjustmentView::new(&item, adjustment), success.replayed))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct AdjustmentQuery {
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

/// List an item's adjustments
///
/// The oldest first. Those with a key that starts with `hotrow/` are from refunds without restock, and from new variants.
#[utoipa::path(get, path = "/v1/items/{item}/adjustments", operation_id = "list_adjustments", tag = "items",
    params(("item" = ItemId, Path), AdjustmentQuery),
    responses((status = 200, description = "A page of adjustments", body = AdjustmentList)))]
pub async fn list(api: &Api, item: ItemId, request: ApiRequest<'_>) -> Result {
    let AdjustmentQuery { after, limit } = input::query(&request)?;
    let limit = input::page_size(limit)?;
    let after = &cursor::decode(after, |place| {
        let (time, key) = place.split_once(' ')?;
        Some((Timestamp(time.parse().ok()?), key.parse().ok()?))
    })?;
    let list = |store: Arc<Store>, item: Item| async move {
        store.adjustments().list(item.number, after.as_ref(), limit + 1).await
    };
    let (_, adjustments) = api.found(&item, api.stores.page(&item, list).await)?;
    let page = &adjustments[..limit.min(adjustments.len())];
    let data = page.iter().map(|adjustment| AdjustmentView::new(&item, adjustment)).collect();
    let last = page.last().filter(|_| adjustments.len() > limit);
    let next = last.map(|last| cursor::encode(&format!("{} {}", last.created_at.0, last.key)));
    Ok(output::json(StatusCode::OK, &AdjustmentList { data, next }))
}
