//! The HTTP API. Only this module knows hyper and the wire format.
//!
//! | Module | Job |
//! |---|---|
//! | [`server`] | Connections, and the bytes of a request's body. It knows no route |
//! | `access` | Who may call, and how often: keys, tokens, rate limits, challenges and CORS |
//! | `routes` | The table of routes, and a file of handlers for each subject |
//! | `wire` | What the handlers share to read requests and to write answers |
//! | `feed` | The reads and encoded events that an item's followers share |
//! | `sale_cache` | Public items as they were up to a second ago |
//!
//! A request comes from `server` to [`Api::answer`], which finds its route, asks the gate in `access`,
//! and calls the route's handler.

mod access;
mod feed;
mod routes;
mod sale_cache;
pub mod server;
mod wire;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use hyper::Method;
use hyper::http::request::Parts;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use access::{BuyerSettings, Keys, RateLimits, Secret, mint_token, solve_challenge};
pub use routes::document;

use crate::domain::{ItemId, Refusal};
use crate::instance::Reporter;
use crate::metrics::{Metrics, PLACE_ORDER};
use crate::queue::{Failure, Queue};
use crate::store::{self, StoreError, Stores};
use access::{Challenges, Gate, cors};
use feed::Feeds;
use routes::Route;
use sale_cache::SaleCache;
use server::body::RequestBody;
use server::{Request, Response};
use wire::output;
use wire::problem::Problem;

type Result<T = Response> = std::result::Result<T, Problem>;

/// A handler only borrows the request. That keeps its future small, and lets [`Api::answer`] deal with
/// what it leaves of the body.
struct ApiRequest<'a> {
    head: &'a Parts,
    body: &'a mut RequestBody,
}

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
    gate: Gate,
    buyers: BuyerSettings,
    sales: Arc<SaleCache>,
    feeds: Feeds,
    challenges: Challenges,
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
            sales: SaleCache::new(stores.clone(), buyers.checkout_url.clone()),
            feeds: Feeds::default(),
            stores,
            queue,
            reporter,
            metrics,
            challenges: Challenges::new(keys.token_secret.as_ref()),
            gate: Gate::new(keys, &rate_limits),
            buyers,
            shutdown,
            long_polls: Semaphore::new(routes::LONG_POLLS_MAX),
            bulk_budget: Semaphore::new(routes::BULK_BUDGET_BYTES),
        })
    }

    /// Not an `async fn`, whose future would hold the request twice: whole, and in parts.
    pub fn answer(self: Arc<Self>, request: Request, peer: SocketAddr) -> impl Future<Output = Response> {
        let started = Instant::now();
        let (head, incoming) = request.into_parts();
        let mut body = RequestBody::new(&head, incoming);
        async move {
            let origin = cors::allowed(&self.buyers.cors_origins, &head.headers);
            let (route_name, result) = match Route::of(&head.method, head.uri.path()) {
                Ok(route) => {
                    let route_name = (&route).into();
                    let request = ApiRequest { head: &head, body: &mut body };
                    (route_name, routes::dispatch(&self, route, request, peer).await)
                }
                Err(_) if origin.is_some() && head.method == Method::OPTIONS => ("preflight", Ok(cors::preflight())),
                Err(problem) => ("none", Err(problem)),
            };
            self.record(route_name, &result, started);

            let mut response = result.unwrap_or_else(Problem::into_response);
            body.finish(&mut response);
            if !self.buyers.cors_origins.is_empty() {
                cors::mark(response.headers_mut(), origin);
            }
            if head.method == Method::HEAD { output::without_body(response) } else { response }
        }
    }

    fn record(&self, route_name: &'static str, result: &Result, started: Instant) {
        let outcome = match result {
            Ok(response) => output::outcome(response),
            Err(problem) => problem.code.into(),
        };
        self.metrics.answered(route_name, outcome, started.elapsed());
        if result.is_err() && route_name == PLACE_ORDER {
            self.metrics.refused(outcome);
        }
    }

    /// What a read of an item's rows found, or the problem if it failed or there is no such item.
    fn found<T>(&self, item: &ItemId, read: store::Result<Option<T>>) -> Result<T> {
        match read {
            Ok(Some(found)) => Ok(found),
            Ok(None) => Err(Refusal::NoSuchItem.into()),
            Err(error) => Err(self.failed(Some(item), &error)),
        }
    }

    /// The store's own words go to the log, not to the client.
    fn failed(&self, item: Option<&ItemId>, error: &StoreError) -> Problem {
        self.stores.log_failure(item, error);
        Failure::from(error).into()
    }
}
