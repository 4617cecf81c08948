//! Many orders in one request, for gateways that collect them.

use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::domain::{Buyer, Caller, Command, ItemId, Key, Note, Purchase, Quantity};
use crate::http::wire::order::{OrderView, default_quantity};
use crate::http::wire::problem::{Code, Problem};
use crate::http::wire::{input, output};
use crate::http::{Api, ApiRequest, Result};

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
    /// 1 if left out.
    #[serde(default = "default_quantity")]
    quantity: Quantity,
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
    Failed { status: u16, problem: &'a Problem },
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
    let orders: Vec<Result<BatchOrder>> = orders.iter().map(|order| input::json(order.get().as_bytes())).collect();
    drop(body);

    // All are queued before any is awaited, so they keep their order and share commits.
    let submit = |BatchOrder { item, buyer, key, quantity, reference }| {
        let purchase = Purchase { buyer, key, quantity, reference, caller: Caller::Shop };
        (api.queue.submit(&item, Command::Place(purchase)), item)
    };
    let receipts: Vec<_> = orders.into_iter().map(|order| order.map(submit)).collect();
    let mut answers = Vec::with_capacity(receipts.len());
    for submitted in receipts {
        answers.push(match submitted {
            Ok((receipt, item)) => receipt.await.map(|success| (item, success)).map_err(Problem::from),
            Err(problem) => Err(problem),
        });
    }

    for problem in answers.iter().filter_map(|answer| answer.as_ref().err()) {
        api.metrics.refused(problem.code.into());
    }
    let results = answers.iter().map(|answer| match answer {
        Ok((item, success)) => {
            BatchResult::Placed { status: 201, order: OrderView::of(item, success), replayed: success.replayed }
        }
        Err(problem) => BatchResult::Failed { status: problem.status, problem },
    });
    Ok(output::json(StatusCode::OK, &BatchResults { results: results.collect() }))
}
