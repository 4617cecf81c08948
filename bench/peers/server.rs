//! The order route that every peer serves, with hotrow's request and answer.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use hotrow::http::server::{self, Request, Response, ServerSettings};
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;

use super::{OrderAttempt, PeerIds, PeerOrder, SellOutcome, Seller};
use crate::items::{CURRENCY, PRICE};

const BODY_BYTES_MAX: usize = 4096;

struct PeerServer {
    authorization: String,
    seller: Arc<dyn Seller>,
    ids: PeerIds,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PeerOrderBody<'a> {
    #[serde(borrow)]
    buyer: Cow<'a, str>,
    quantity: u64,
}

#[derive(Serialize)]
struct PeerOrderView<'a> {
    id: &'a str,
    item: &'a str,
    buyer: &'a str,
    quantity: u64,
    refunded: u64,
    unit_price: i64,
    currency: &'a str,
    reference: Option<&'a str>,
    status: &'a str,
    created_at: Timestamp,
    updated_at: Timestamp,
    expires_at: Option<Timestamp>,
}

#[derive(Serialize)]
struct PeerProblem<'a> {
    status: u16,
    code: &'a str,
    detail: &'a str,
}

/// Serves until the harness ends the process.
pub(super) async fn serve(address: SocketAddr, api_key: &str, ids: PeerIds, seller: Arc<dyn Seller>) -> Result<()> {
    let peer_server = Arc::new(PeerServer { authorization: format!("Bearer {api_key}"), seller, ids });
    let handler = move |request, _| {
        let peer_server = peer_server.clone();
        async move { peer_server.answer(request).await.unwrap_or_else(|error| failure(&error)) }
    };
    Ok(server::serve(server::listen(address)?, &ServerSettings::default(), CancellationToken::new(), handler).await?)
}

impl PeerServer {
    async fn answer(&self, request: Request) -> Result<Response> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        let Some(item) = path.strip_prefix("/v1/items/").and_then(|rest| rest.strip_suffix("/orders")) else {
            return if path == "/readyz" {
                Ok(Response::default())
            } else {
                problem(404, "not_found", "No such route")
            };
        };
        let credential = head.headers.get(AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
        if !bool::from(credential.ct_eq(self.authorization.as_bytes())) {
            return problem(401, "unauthorized", "Send the API key");
        }
        let body = Limited::new(body, BODY_BYTES_MAX).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
        let key = head.headers.get("idempotency-key").and_then(|key| key.to_str().ok());
        let Some(key) = key else {
            return problem(400, "invalid_request", "Send an Idempotency-Key");
        };
        let Ok(PeerOrderBody { buyer, quantity: 1 }) = serde_json::from_slice(&body) else {
            return problem(400, "invalid_request", "Send a buyer and a quantity of 1");
        };

        let now = Timestamp::now();
        let id = self.ids.next(now);
        let created_micros = now.as_microsecond();
        let attempt = OrderAttempt { item, buyer: &buyer, record: PeerOrder { id, key: key.into(), created_micros } };
        match self.seller.sell(&attempt).await? {
            SellOutcome::Placed => created(path, &attempt, false),
            SellOutcome::Earlier(record) if record.key == key => {
                created(path, &OrderAttempt { record, ..attempt }, true)
            }
            SellOutcome::Earlier(_) => problem(409, "limit_reached", "This buyer has ordered already"),
            SellOutcome::SoldOut => problem(409, "sold_out", "No unit is left"),
        }
    }
}

fn created(path: &str, OrderAttempt { item, buyer, record }: &OrderAttempt, replayed: bool) -> Result<Response> {
    let mut digits = itoa::Buffer::new();
    let id = digits.format(record.id);
    let created_at = Timestamp::from_microsecond(record.created_micros)?;
    let mut head = hyper::Response::builder().status(201).header(LOCATION, [path, "/", id].concat());
    if replayed {
        head = head.header("idempotent-replayed", "true");
    }
    let order = PeerOrderView {
        id,
        item,
        buyer,
        quantity: 1,
        refunded: 0,
        unit_price: PRICE,
        currency: CURRENCY,
        reference: None,
        status: "confirmed",
        created_at,
        updated_at: created_at,
        expires_at: None,
    };
    json(head, "application/json", &order)
}

fn problem(status: u16, code: &str, detail: &str) -> Result<Response> {
    json(hyper::Response::builder().status(status), "application/problem+json", &PeerProblem { status, code, detail })
}

fn json(head: hyper::http::response::Builder, media_type: &'static str, body: &impl Serialize) -> Result<Response> {
    let mut bytes = Vec::with_capacity(384);
    serde_json::to_writer(&mut bytes, body)?;
    Ok(head.header(CONTENT_TYPE, hyper::header::HeaderValue::from_static(media_type)).body(Full::from(bytes))?)
}

/// A bare 500, which fails the trial; the harness then shows this log.
fn failure(error: &anyhow::Error) -> Response {
    eprintln!("{error:#}");
    let mut response = Response::default();
    *response.status_mut() = hyper::StatusCode::INTERNAL_SERVER_ERROR;
    response
}
