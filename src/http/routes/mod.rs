//! `table` turns a method and a path into a [`Route`], and [`dispatch`] calls that route's handler.
//! Each other file holds the handlers of one subject, with their bodies and their OpenAPI descriptions.
//!
//! A new route gets a line in `table`, in [`dispatch`] and in `openapi`.

mod adjustments;
mod batches;
mod buyers;
mod challenges;
mod events;
mod health;
mod items;
mod openapi;
mod order_changes;
mod orders;
mod overview;
mod pages;
mod sales;
mod search;
mod table;
mod variants;

use std::net::SocketAddr;

pub use batches::BULK_BUDGET_BYTES;
pub use events::LONG_POLLS_MAX;
pub use openapi::document;
pub use table::Route;

use super::{Api, ApiRequest, Result};

pub async fn dispatch(api: &Api, route: Route, request: ApiRequest<'_>, peer: SocketAddr) -> Result {
    // The buyer, if the caller came with a token rather than a key.
    let by = api.gate.admit(&request.head.headers, peer.ip(), route.access())?;
    // Every request carries a future as large as the largest here, so all but the first are boxed.
    match route {
        Route::PlaceOrder(item) => orders::place(api, item, by, request).await,
        Route::GetSale(item) => Box::pin(sales::get(api, &item, &request.head.headers)).await,
        Route::ChangeOrder(item, order, verb) => {
            Box::pin(order_changes::apply(api, item, order, verb, by, request)).await
        }
        Route::CreateChallenge(item) => Box::pin(challenges::create(api, item, by)).await,
        Route::CreateLink(item) => Box::pin(challenges::answer(api, item, by, request)).await,
        Route::PlaceBatch => Box::pin(batches::place(api, request)).await,
        Route::GetOrder(item, order) => Box::pin(orders::get(api, item, order, by)).await,
        Route::ListOrders(item) => Box::pin(orders::list(api, item, by, request)).await,
        Route::FindOrder(order) => Box::pin(search::get(api, order, by)).await,
        Route::FindOrders => Box::pin(search::list(api, by, request)).await,
        Route::ListEvents(item) => Box::pin(events::list(api, item, request)).await,
        Route::CreateItem => Box::pin(items::create(api, request)).await,
        Route::GetItem(item) => Box::pin(items::get(api, item)).await,
        Route::ListItems => Box::pin(items::list(api, request)).await,
        Route::ReviseItem(item) => Box::pin(items::revise(api, item, request)).await,
        Route::AdjustStock(item) => Box::pin(adjustments::create(api, item, request)).await,
        Route::ListAdjustments(item) => Box::pin(adjustments::list(api, item, request)).await,
        Route::DeleteItem(item) => Box::pin(items::delete(api, item, request)).await,
        Route::AddVariant(item) => Box::pin(variants::add(api, item, request)).await,
        Route::ReviseVariant(item, variant) => Box::pin(variants::revise(api, item, variant, request)).await,
        Route::EraseBuyer(buyer) => Box::pin(buyers::erase(api, buyer)).await,
        Route::Overview => Box::pin(overview::get(api)).await,
        Route::Page(file) => Ok(file.serve(&request.head.headers)),
        Route::Health => Ok(health::alive()),
        Route::Ready => health::ready(api),
        Route::Metrics => Ok(health::metrics(api)),
        Route::OpenApi => Ok(openapi::serve()),
    }
}
