//! Builds responses.

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::body::Body;
use hyper::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue};
use serde::Serialize;
use utoipa::ToSchema;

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

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    pub data: Vec<T>,
    /// Pass this as `after` for the next page. Null on the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl<T> List<T> {
    /// `data` was read with one row to spare, which tells whether there is more.
    pub fn page(mut data: Vec<T>, limit: usize, cursor: impl Fn(&T) -> String) -> Self {
        let next = (data.len() > limit).then(|| cursor(&data[limit - 1]));
        data.truncate(limit);
        Self { data, next }
    }
}
