//! A response that is rendered, hashed and compressed once, and then served any number of times.

use std::io::Write;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::Full;
use hyper::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, HeaderName, HeaderValue, IF_NONE_MATCH, VARY,
};
use hyper::{HeaderMap, StatusCode};

use crate::http::server::Response;

/// A shorter body fits one packet as it is.
const COMPRESS_FROM_BYTES: usize = 1024;

pub struct Resource {
    /// Quoted, as it appears in `If-None-Match`.
    tag: String,
    media_type: HeaderValue,
    headers: HeaderMap,
    body: Bytes,
    gzipped: Option<Bytes>,
}

impl Resource {
    pub fn new(media_type: &'static str, cache_control: &'static str, body: Bytes) -> Self {
        // From the content alone, so that all instances agree. Weak, since it covers both encodings.
        let tag = format!("\"{}\"", URL_SAFE_NO_PAD.encode(&digest(&SHA256, &body).as_ref()[..12]));
        let mut headers = HeaderMap::with_capacity(4);
        headers.insert(ETAG, format!("W/{tag}").try_into().expect("base64 is ASCII"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static(cache_control));
        let gzipped = (body.len() >= COMPRESS_FROM_BYTES).then(|| gzip(&body).expect("memory takes any write"));
        if gzipped.is_some() {
            headers.insert(VARY, HeaderValue::from_static("accept-encoding"));
        }
        Self { tag, media_type: HeaderValue::from_static(media_type), headers, body, gzipped }
    }

    pub fn with_header(mut self, name: HeaderName, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }

    pub fn serve(&self, request: &HeaderMap) -> Response {
        let mut response = Response::default();
        *response.headers_mut() = self.headers.clone();
        let is_current = |tag: &str| tag == "*" || tag.trim_start_matches("W/") == self.tag;
        if list(request, IF_NONE_MATCH).any(is_current) {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            return response;
        }
        response.headers_mut().insert(CONTENT_TYPE, self.media_type.clone());
        let body = match &self.gzipped {
            Some(gzipped) if list(request, ACCEPT_ENCODING).any(is_gzip) => {
                response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
                gzipped
            }
            _ => &self.body,
        };
        *response.body_mut() = Full::new(body.clone());
        response
    }
}

fn gzip(body: &[u8]) -> std::io::Result<Bytes> {
    let mut encoder = GzEncoder::new(vec![], Compression::default());
    encoder.write_all(body)?;
    encoder.finish().map(Bytes::from)
}

fn list(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

fn is_gzip(coding: &str) -> bool {
    let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
    let refused = weight.split_once('=').is_some_and(|(_, weight)| weight.trim().parse() == Ok(0.0));
    name.trim_end().eq_ignore_ascii_case("gzip") && !refused
}
