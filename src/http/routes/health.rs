//! What load balancers and Prometheus ask.

use std::collections::BTreeMap;

use hyper::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::server::Response;
use crate::http::wire::output;
use crate::http::wire::problem::{Code, Problem};
use crate::http::{Api, Result};

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", operation_id = "health", security(()),
    responses((status = 200, description = "Alive", body = Object)))]
pub fn alive() -> Response {
    output::bytes(StatusCode::OK, output::JSON, r#"{"status":"ok"}"#)
}

#[derive(Serialize, ToSchema)]
struct Readiness<'a> {
    /// `up` or `down` for each store.
    stores: BTreeMap<&'a str, &'static str>,
}

/// Whether to send this instance traffic
///
/// Ready while any store answers, so that one store's outage does not stop the others' sales.
#[utoipa::path(get, path = "/readyz", operation_id = "ready", security(()),
    responses((status = 200, description = "Ready", body = Readiness)))]
pub fn ready(api: &Api) -> Result {
    let stores = api.stores.all();
    if api.shutdown.is_cancelled() {
        return Err(Problem::new(Code::Unavailable, "this instance is shutting down"));
    }
    if !stores.iter().any(|store| store.is_healthy()) {
        return Err(Problem::new(Code::Unavailable, "no store answers"));
    }
    let stores = stores.iter().map(|store| (store.name().as_str(), if store.is_healthy() { "up" } else { "down" }));
    Ok(output::json(StatusCode::OK, &Readiness { stores: stores.collect() }))
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", operation_id = "metrics",
    responses((status = 200, description = "The text exposition format", body = String, content_type = "text/plain")))]
pub fn metrics(api: &Api) -> Response {
    output::bytes(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", api.metrics.text())
}
