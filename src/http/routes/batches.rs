//! Many orders in one request, for gateways that collect them.

use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::domain::{Buyer, Caller, Command, ItemId, Key, Note, Purchase, Quantity, VariantId};
use crate::http::wire::order::{LineBody, OrderView, units};
use crate::http::wire::problem::{Code, Problem};
use crate::http::wire::{input, output};
use crate::http::{Api, ApiRequest, Result};
use crate::queue::Success;

const ORDERS_MAX: usize = 1000;
/// For the bodies of all bulk requests in progress: two thousand usual ones, or sixteen of the largest.
pub const BULK_BUDGET_BYTES: usize = 16 * input::BATCH_BYTES_MAX;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct OrderBatch<'a> {
    /// Each is checked on its own, so one that is malformed fails alone.
    #[serde(borrow)]
    #[schema(value_type = Vec<BatchOrder>, max_items = 1000)]
    orders: Vec<&'a RawValue>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BatchOrder {
    item: ItemId,
    buyer: Buyer,
    /// The order's idempotency key.
    key: Key,
    /// Required if the item has several variants, unless there are `lines`.
    variant: Option<VariantId>,
    /// 1 if left out.
    #[serde(default, deserialize_with = "input::present")]
    #[schema(nullable = false)]
    quantity: Option<Quantity>,
    /// Several variants, all or nothing, in place of `variant` and `quantity`.
    lines: Option<Vec<LineBody>>,
    reference: Option<Note>,
}

#[derive(Serialize, ToSchema)]
struct BatchResults<'a> {
    /// One for each order, in the same order.
    results: Vec<BatchResult<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum BatchResult<'a> {
    Placed { status: u16, order: OrderView<'a>, replayed: bool },
    Failed { status: u16, problem: Problem },
}

/// Place up to 1,000 orders
///
/// The orders are independent. Each gets the answer that it would have got on its own.
#[utoipa::path(post, path = "/v1/order-batches", operation_id = "place_orders", request_body = OrderBatch,
    responses((status = 200, description = "A result for each order", body = BatchResults)))]
pub async fn place(api: &Api, request: ApiRequest<'_>) -> Result {
    let bytes_max = input::BATCH_BYTES_MAX as u64;
    let bytes = match request.body.unread_bytes() {
        // It is about to get a 413, which a 503 must not hide.
        Some(declared) if declared > bytes_max => 0,
        declared => declared.unwrap_or(bytes_max),
    };
    let Ok(_share) = api.bulk_budget.try_acquire_many(bytes as u32) else {
        return Err(Problem::new(Code::Overloaded, "too many bulk requests are in progress; nothing was written"));
    };
    let body = input::body(request.body, input::BATCH_BYTES_MAX).await?;
    let OrderBatch { orders } = input::json(&body)?;
    if orders.len() > ORDERS_MAX {
        return Err(Problem::new(Code::TooLarge, format!("orders: send at most {ORDERS_MAX}, not {}", orders.len())));
    }
    let orders: Vec<_> = orders.into_iter().map(purchase_of).collect();
    drop(body);

    // All are queued before any is awaited, so they keep their order and share commits.
    let submit = |(item, purchase)| (api.queue.submit(&item, Command::Place(purchase)), item);
    let receipts: Vec<_> = orders.into_iter().map(|order| order.map(submit)).collect();
    let mut answers = Vec::with_capacity(receipts.len());
    for submitted in receipts {
        answers.push(match submitted {
            Ok((receipt, item)) => receipt.await.map(|success| (item, success)).map_err(Problem::from),
            Err(problem) => Err(problem),
        });
    }

    let result = |answer| {
        result_of(answer).unwrap_or_else(|problem| {
            api.metrics.refused(problem.code.into());
            BatchResult::Failed { status: problem.status, problem }
        })
    };
    Ok(output::json(StatusCode::OK, &BatchResults { results: answers.iter().map(result).collect() }))
}

fn purchase_of(order: &RawValue) -> Result<(ItemId, Purchase)> {
    let BatchOrder { item, buyer, key, variant, quantity, lines, reference } = input::json(order.get().as_bytes())?;
    let (lines, quantity) = units(variant, quantity, lines)?;
    Ok((item, Purchase { buyer, key, quantity, lines, reference, caller: Caller::Shop }))
}

fn result_of(answer: &Result<(ItemId, Success)>) -> Result<BatchResult<'_>> {
    let (item, success) = answer.as_ref().map_err(Problem::clone)?;
    Ok(BatchResult::Placed { status: 201, order: OrderView::of_purchase(item, success)?, replayed: success.replayed })
}
