//! Builds responses.

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::body::Body;
use hyper::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue};
use serde::Serialize;

use crate::http::server::Response;

pub const JSON: &str = "application/json";
static REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// Nothing is cacheable unless its handler says so.
pub fn bytes(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub fn json_as(status: StatusCode, media_type: &'static str, body: &impl Serialize) -> Response {
    let mut text = Vec::with_capacity(384);
    serde_json::to_writer(&mut text, body).expect("wire types always serialize");
    bytes(status, media_type, text)
}

pub fn json(status: StatusCode, body: &impl Serialize) -> Response {
    json_as(status, JSON, body)
}

/// The 201 of a request that carried an idempotency key.
pub fn created(body: &impl Serialize, replayed: bool) -> Response {
    let mut response = json(StatusCode::CREATED, body);
    if replayed {
        response.headers_mut().insert(&REPLAYED, HeaderValue::from_static("true"));
    }
    response
}

pub fn no_content() -> Response {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    response
}

pub fn without_body(mut response: Response) -> Response {
    let length = std::mem::take(response.body_mut()).size_hint().lower();
    if response.status() != StatusCode::NOT_MODIFIED {
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
    }
    response
}

/// A success's label in the metrics.
pub fn outcome(response: &Response) -> &'static str {
    match response.status() {
        StatusCode::CREATED if response.headers().contains_key(&REPLAYED) => "replayed",
        StatusCode::CREATED => "created",
        StatusCode::ACCEPTED => "queued",
        StatusCode::NOT_MODIFIED => "not_modified",
        _ => "ok",
    }
}

/// Declares a page of a list. Each list has a type of its own, so that a generated client has one too.
macro_rules! list_of {
    ($view:ident as $list:ident) => {
        #[derive(serde::Serialize, utoipa::ToSchema)]
        pub struct $list<'a> {
            pub data: Vec<$view<'a>>,
            /// Pass this as `after` for the next page. Null on the last.
            #[schema(required)]
            pub next: Option<String>,
        }
    };
}

pub(crate) use list_of;
