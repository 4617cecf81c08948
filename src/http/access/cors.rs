//! Lets the shop's own pages call from other origins. Credentials are never cookies, so an origin gets
//! no more than the token that it holds.

use hyper::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, HeaderValue, ORIGIN, VARY,
};
use hyper::{HeaderMap, StatusCode, Uri};
use serde::Deserialize;

use crate::http::server::Response;

/// Spelt as a browser sends it, since it is compared byte for byte.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(HeaderValue);

impl TryFrom<String> for Origin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str =
            "must be an origin such as \"https://shop.example\": lower case, with no path and no wildcard";
        let is_exact = origin_of(&text).is_some_and(|origin| origin == text);
        if !is_exact || text.contains(['*', '@']) {
            return Err(EXPECTED);
        }
        text.try_into().map(Self).map_err(|_| EXPECTED)
    }
}

fn origin_of(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    Some(format!("{}://{}", uri.scheme()?, uri.authority()?).to_lowercase())
}

pub fn allowed<'a>(origins: &'a [Origin], request: &HeaderMap) -> Option<&'a Origin> {
    origins.iter().find(|origin| request.get(ORIGIN) == Some(&origin.0))
}

pub fn preflight() -> Response {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    let headers = [
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
        (ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type, idempotency-key, if-none-match, prefer"),
        (ACCESS_CONTROL_MAX_AGE, "7200"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// `Vary` goes on every response, or a cache could hand one origin the answer meant for another.
pub fn mark(response: &mut HeaderMap, allowed: Option<&Origin>) {
    response.append(VARY, HeaderValue::from_static("origin"));
    if let Some(Origin(origin)) = allowed {
        response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        let exposed = "date, etag, idempotent-replayed, location, retry-after";
        response.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
    }
}
