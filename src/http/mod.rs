//! The HTTP API. Only this module knows hyper and the wire format.

mod batches;
mod buyers;
mod challenge;
mod cors;
mod crowd;
mod events;
mod gate;
mod health;
mod input;
mod items;
mod keys;
mod limiter;
mod openapi;
mod orders;
mod output;
mod overview;
mod pages;
mod problem;
mod resource;
mod route;
mod sales;
pub mod server;
mod tokens;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use hyper::Method;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use buyers::BuyerSettings;
pub use challenge::solve_challenge;
pub use crowd::Crowd;
pub use gate::RateLimits;
pub use keys::{Keys, Secret};
pub use openapi::document;
pub use tokens::mint_token;

use crate::instance::Reporter;
use crate::metrics::{Metrics, PLACE_ORDER};
use crate::queue::Queue;
use crate::store::Stores;
use problem::Problem;
use route::Route;
use server::{Request, Response};

type Result<T = Response> = std::result::Result<T, Problem>;

pub struct ApiSettings {
    pub keys: Keys,
    pub rate_limits: RateLimits,
    pub buyers: BuyerSettings,
}

/// What the handlers share.
pub struct Api {
    stores: Arc<Stores>,
    queue: Arc<Queue>,
    reporter: Arc<Reporter>,
    metrics: Arc<Metrics>,
    gate: gate::Gate,
    buyers: BuyerSettings,
    sales: sales::Sales,
    challenges: challenge::Challenges,
    shutdown: CancellationToken,
    long_polls: Semaphore,
    bulk_budget: Semaphore,
}

impl Api {
    pub fn new(
        stores: Arc<Stores>,
        queue: Arc<Queue>,
        reporter: Arc<Reporter>,
        metrics: Arc<Metrics>,
        ApiSettings { keys, rate_limits, buyers }: ApiSettings,
        shutdown: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            stores,
            queue,
            reporter,
            metrics,
            challenges: challenge::Challenges::new(keys.token_secret.as_ref()),
            gate: gate::Gate::new(keys, &rate_limits),
            buyers,
            sales: sales::Sales::default(),
            shutdown,
            long_polls: Semaphore::new(events::LONG_POLLS_MAX),
            bulk_budget: Semaphore::new(batches::BUDGET_BYTES),
        })
    }

    pub async fn answer(self: Arc<Self>, request: Request, peer: SocketAddr) -> Response {
        let (started, is_head) = (Instant::now(), request.method() == Method::HEAD);
        let origin = cors::allowed(&self.buyers.cors_origins, request.headers());
        let (name, result) = match Route::of(request.method(), request.uri().path()) {
            Ok(route) => ((&route).into(), self.dispatch(route, request, peer).await),
            Err(_) if origin.is_some() && request.method() == Method::OPTIONS => ("preflight", Ok(cors::preflight())),
            Err(problem) => ("none", Err(problem)),
        };
        let outcome = result.as_ref().map_or_else(|problem| problem.code.into(), output::outcome);
        self.metrics.answered(name, outcome, started.elapsed());
        if result.is_err() && name == PLACE_ORDER {
            self.metrics.refused(outcome);
        }
        let mut response = result.unwrap_or_else(Problem::into_response);
        if !self.buyers.cors_origins.is_empty() {
            cors::mark(response.headers_mut(), origin);
        }
        if is_head { output::without_body(response) } else { response }
    }

    async fn dispatch(self: &Arc<Self>, route: Route, request: Request, peer: SocketAddr) -> Result {
        let by = self.gate.admit(request.headers(), peer.ip(), route.access())?;
        // Every request carries a future as large as the largest here, so the rare ones are boxed.
        match route {
            Route::PlaceOrder(item) => orders::place(self, item, by, request).await,
            Route::GetSale(item) => sales::get(self, &item, request.headers()).await,
            Route::ChangeOrder(item, order, verb) => orders::change(self, item, order, verb, by, request).await,
            Route::CreateChallenge(item) => Box::pin(challenge::create(self, item, by)).await,
            Route::CreateLink(item) => Box::pin(challenge::answer(self, item, by, request)).await,
            Route::PlaceBatch => Box::pin(batches::place(self, request)).await,
            Route::GetOrder(item, order) => Box::pin(orders::get(self, item, order, by)).await,
            Route::ListOrders(item) => Box::pin(orders::list(self, item, by, request)).await,
            Route::ListEvents(item) => Box::pin(events::list(self, item, request)).await,
            Route::CreateItem => Box::pin(items::create(self, request)).await,
            Route::GetItem(item) => Box::pin(items::get(self, item)).await,
            Route::ListItems => Box::pin(items::list(self, request)).await,
            Route::ReviseItem(item) => Box::pin(items::revise(self, item, request)).await,
            Route::AdjustStock(item) => Box::pin(items::adjust(self, item, request)).await,
            Route::Overview => Box::pin(overview::get(self)).await,
            Route::Page(file) => Ok(file.serve(request.headers())),
            Route::Health => Ok(health::alive()),
            Route::Ready => health::ready(self),
            Route::Metrics => Ok(health::metrics(self)),
            Route::OpenApi => Ok(openapi::serve()),
        }
    }
}
