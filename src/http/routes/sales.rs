//! The public view of a sale.

use hyper::HeaderMap;
use hyper::header::{CACHE_CONTROL, HeaderValue};

use crate::domain::{ItemId, Refusal};
use crate::http::sale_cache::CACHED_FOR_A_SECOND;
use crate::http::wire::item::SaleView;
use crate::http::wire::problem::Problem;
use crate::http::{Api, Result};

/// Read the public view of a sale
///
/// Up to a second old, and cacheable for another. An item that is not public is not found.
#[utoipa::path(get, path = "/v1/sales/{item}", operation_id = "get_sale", security(()),
    params(("item" = ItemId, Path), ("If-None-Match" = Option<String>, Header, nullable = false)),
    responses(
        (status = 200, description = "The sale", body = SaleView, headers(("ETag" = String))),
        (status = 304, description = "Unchanged"),
    ))]
pub async fn get(api: &Api, item: &ItemId, request: &HeaderMap) -> Result {
    match api.sales.get(item).await? {
        Some(sale) => Ok(sale.view.serve(request)),
        None => Err(Problem::from(Refusal::NoSuchItem)
            .with_header(CACHE_CONTROL, HeaderValue::from_static(CACHED_FOR_A_SECOND))),
    }
}
