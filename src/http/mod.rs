//! The HTTP API. Only this module knows hyper and the wire format.

mod auth;
mod batches;
mod events;
mod health;
mod input;
mod items;
mod openapi;
mod orders;
mod output;
mod problem;
mod route;
pub mod server;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use hyper::Method;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use auth::{Keys, Secret};
pub use openapi::document;

use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::store::Stores;
use problem::Problem;
use route::Route;
use server::{Request, Response};

type Result<T = Response> = std::result::Result<T, Problem>;

/// What the handlers share.
pub struct Api {
    stores: Arc<Stores>,
    queue: Arc<Queue>,
    metrics: Arc<Metrics>,
    keys: Keys,
    shutdown: CancellationToken,
    long_polls: Semaphore,
}

impl Api {
    pub fn new(
        stores: Arc<Stores>,
        queue: Arc<Queue>,
        metrics: Arc<Metrics>,
        keys: Keys,
        shutdown: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self { stores, queue, metrics, keys, shutdown, long_polls: Semaphore::new(events::LONG_POLLS_MAX) })
    }

    pub async fn answer(self: Arc<Self>, request: Request, _peer: SocketAddr) -> Response {
        let (started, is_head) = (Instant::now(), request.method() == Method::HEAD);
        let (name, result) = match Route::of(request.method(), request.uri().path()) {
            Ok(route) => ((&route).into(), self.dispatch(route, request).await),
            Err(problem) => ("none", Err(problem)),
        };
        let outcome = result.as_ref().map_or_else(|problem| problem.code.into(), output::outcome);
        self.metrics.answered(name, outcome, started.elapsed());
        let response = result.unwrap_or_else(Problem::into_response);
        if is_head { output::without_body(response) } else { response }
    }

    async fn dispatch(&self, route: Route, request: Request) -> Result {
        self.keys.admit(request.headers(), route.access())?;
        // Every request carries a future as large as the largest here, so the rare ones are boxed.
        match route {
            Route::PlaceOrder(item) => orders::place(self, item, request).await,
            Route::ChangeOrder(item, order, verb) => orders::change(self, item, order, verb, request).await,
            Route::PlaceBatch => Box::pin(batches::place(self, request)).await,
            Route::GetOrder(item, order) => Box::pin(orders::get(self, item, order)).await,
            Route::ListOrders(item) => Box::pin(orders::list(self, item, request)).await,
            Route::ListEvents(item) => Box::pin(events::list(self, item, request)).await,
            Route::CreateItem => Box::pin(items::create(self, request)).await,
            Route::GetItem(item) => Box::pin(items::get(self, item)).await,
            Route::ListItems => Box::pin(items::list(self, request)).await,
            Route::ReviseItem(item) => Box::pin(items::revise(self, item, request)).await,
            Route::AdjustStock(item) => Box::pin(items::adjust(self, item, request)).await,
            Route::Health => Ok(health::alive()),
            Route::Ready => health::ready(self),
            Route::Metrics => Ok(health::metrics(self)),
            Route::OpenApi => Ok(openapi::serve()),
        }
    }
}
