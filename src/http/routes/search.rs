//! Finding orders without their item.

use hyper::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;

use super::orders::{acting_for, order_cursor};
use crate::domain::{Buyer, Note, OrderId, Refusal};
use crate::http::wire::order::{OrderList, OrderView};
use crate::http::wire::problem::Problem;
use crate::http::wire::{input, output};
use crate::http::{Api, ApiRequest, Result};
use crate::store::{FoundOrder, OrderKey, find_order, find_orders};

/// Read an order of any item
#[utoipa::path(get, path = "/v1/orders/{id}", operation_id = "find_order", tag = "orders", params(("id" = OrderId, Path)),
    responses((status = 200, description = "The order", body = OrderView)))]
pub async fn get(api: &Api, id: OrderId, by: Option<Buyer>) -> Result {
    let found = find_order(&api.stores, id).await.map_err(|error| api.failed(None, &error))?;
    let found = found.filter(|found| is_visible(found, by.as_ref())).ok_or(Refusal::NoSuchOrder)?;
    Ok(output::json(StatusCode::OK, &OrderView::new(&found.item.id, &found.order)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct SearchQuery {
    buyer: Option<Buyer>,
    /// The order's reference as it is now.
    reference: Option<Note>,
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

/// Find orders of any item
///
/// By `buyer`, `reference` or both. A buyer token finds its own orders of public items. A page may be short or
/// empty: the list ends where `next` is null. It answers 503 while any store is down.
#[utoipa::path(get, path = "/v1/orders", operation_id = "find_orders", tag = "orders", params(SearchQuery),
    responses((status = 200, description = "A page of orders, by id", body = OrderList)))]
pub async fn list(api: &Api, by: Option<Buyer>, request: ApiRequest<'_>) -> Result {
    let SearchQuery { buyer, reference, after, limit } = input::query(&request)?;
    let buyer = acting_for(buyer, by.clone())?;
    // With a token the search is by buyer, since its cursors would otherwise tell of other buyers' references.
    let key = match (&buyer, &reference) {
        (_, Some(reference)) if by.is_none() => OrderKey::Reference(reference),
        (Some(buyer), _) => OrderKey::Buyer(buyer),
        (None, _) => return Err(Problem::invalid("query", "must hold `buyer` or `reference`")),
    };
    let page = find_orders(&api.stores, key, order_cursor(after)?, input::page_size(limit)?).await;
    let page = page.map_err(|error| api.failed(None, &error))?;

    let is_wanted = |found: &&FoundOrder| {
        let has_buyer = buyer.as_ref().is_none_or(|buyer| found.order.buyer == *buyer);
        let has_reference = reference.is_none() || found.order.reference() == reference.as_ref();
        has_buyer && has_reference && is_visible(found, by.as_ref())
    };
    let data = page.orders.iter().filter(is_wanted).map(|found| OrderView::new(&found.item.id, &found.order)).collect();
    Ok(output::json(StatusCode::OK, &OrderList { data, next: page.next_after.map(|id| id.to_string()) }))
}

fn is_visible(FoundOrder { item, order }: &FoundOrder, by: Option<&Buyer>) -> bool {
    item.check_visible_to(by).is_ok() && order.is_visible_to(by)
}
