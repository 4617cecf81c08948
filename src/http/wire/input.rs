//! Reads bodies, query strings and headers. Whatever is wrong is named by its field.

use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;
use hyper::HeaderMap;
use hyper::header::HeaderName;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::problem::{Code, Problem};
use crate::domain::Key;
use crate::http::server::body::{BODY_TIMEOUT, BodyError, RequestBody};
use crate::http::{ApiRequest, Result};

/// Each limit holds the longest valid body that names no variant, even with every character escaped.
pub const ORDER_BYTES_MAX: usize = 8 * 1024;
pub const ITEM_BYTES_MAX: usize = 128 * 1024;
pub const BATCH_BYTES_MAX: usize = 8 * 1024 * 1024;
const PAGE_SIZE_MAX: usize = 1000;
const PAGE_SIZE_DEFAULT: usize = 100;

static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
static PREFER: HeaderName = HeaderName::from_static("prefer");

pub fn body(body: &mut RequestBody, bytes_max: usize) -> impl Future<Output = Result<Bytes>> {
    body.read(bytes_max).map_err(move |error| match error {
        BodyError::TooLarge => Problem::new(Code::TooLarge, format!("the body must be at most {bytes_max} bytes")),
        BodyError::TimedOut => {
            Problem::new(Code::RequestTimeout, format!("the body must arrive within {BODY_TIMEOUT:?}"))
        }
        BodyError::Broken(error) => Problem::invalid("body", error),
    })
}

/// An empty body counts as `{}`.
pub fn json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let bytes = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii() {
        [] => b"{}",
        object @ [b'{', ..] => object,
        // serde would take an array for the fields in order.
        _ => return Err(Problem::invalid("body", "must be a JSON object")),
    };
    // Tracking the path costs time, so only a body that has failed pays for it.
    serde_json::from_slice(bytes).map_err(|error| {
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes)) {
            Err(traced) if error.is_data() => at_field("body", &traced),
            _ => Problem::invalid("body", format_args!("is not valid JSON: {error}")),
        }
    })
}

/// For `deserialize_with`. Tells a null from a field that is left out, for which serde does not call this.
pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

pub fn query<T: DeserializeOwned>(request: &ApiRequest) -> Result<T> {
    let pairs = form_urlencoded::parse(request.head.uri.query().unwrap_or_default().as_bytes());
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
        .map_err(|error| at_field("query", &error))
}

fn at_field<E: std::fmt::Display>(whole: &str, error: &serde_path_to_error::Error<E>) -> Problem {
    match error.path().iter().len() {
        0 => Problem::invalid(whole, error.inner()),
        _ => Problem::invalid(error.path(), error.inner()),
    }
}

pub fn page_size(limit: Option<usize>) -> Result<usize> {
    let limit = limit.unwrap_or(PAGE_SIZE_DEFAULT);
    if !(1..=PAGE_SIZE_MAX).contains(&limit) {
        return Err(Problem::invalid("limit", format_args!("must be from 1 to {PAGE_SIZE_MAX}")));
    }
    Ok(limit)
}

pub fn bad_cursor() -> Problem {
    Problem::invalid("after", "must be a `next` that this list gave")
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<Key> {
    let invalid = |reason: &dyn std::fmt::Display| Problem::invalid("Idempotency-Key", reason);
    let mut values = headers.get_all(&IDEMPOTENCY_KEY).into_iter();
    let (Some(value), None) = (values.next(), values.next()) else {
        return Err(invalid(
            &"send this header once, with a new value for each order and the same one for its retries",
        ));
    };
    let text = str::from_utf8(value.as_bytes()).map_err(|_| invalid(&"must be UTF-8"))?;
    // The key may come in quotes (RFC 8941), and then has the same escapes as a JSON string.
    let unquoted = if text.starts_with('"') { serde_json::from_str::<String>(text).ok() } else { None };
    unquoted.as_deref().unwrap_or(text).parse().map_err(|reason| invalid(&reason))
}

/// How long the client will wait, if it sent `Prefer: respond-async` (RFC 7240).
pub fn patience(headers: &HeaderMap) -> Option<Duration> {
    let mut is_async = false;
    let mut seconds = 0;
    let lines = headers.get_all(&PREFER).iter().filter_map(|value| value.to_str().ok());
    for preference in lines.flat_map(|line| line.split([',', ';'])) {
        let (name, value) = preference.split_once('=').unwrap_or((preference, ""));
        is_async |= name.trim().eq_ignore_ascii_case("respond-async");
        if name.trim().eq_ignore_ascii_case("wait") {
            seconds = value.trim().trim_matches('"').parse().unwrap_or(0);
        }
    }
    is_async.then(|| Duration::from_secs(seconds))
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn only_respond_async_limits_the_wait(
            noise in fuzz::jumble(&["respond-async", "wait", "wait=", "=", ",", ";", " ", "\"", "5"]),
            seconds: u32,
        ) {
            let Ok(value) = noise.as_bytes().try_into() else { return Ok(()) };
            let mut headers = HeaderMap::from_iter([(PREFER.clone(), value)]);
            prop_assert!(patience(&headers).is_none() || noise.contains("respond-async"));
            headers.append(&PREFER, format!("Respond-Async, wait = {seconds}").try_into().unwrap());
            prop_assert_eq!(patience(&headers), Some(Duration::from_secs(seconds.into())));
        }

        #[test]
        fn a_quoted_key_is_the_key(key in fuzz::jumble(&["\"", "\\", "k", " ", "\\u0000", "é"])) {
            let read = |text: &str| {
                let headers = HeaderMap::from_iter([(IDEMPOTENCY_KEY.clone(), text.as_bytes().try_into().ok()?)]);
                idempotency_key(&headers).ok()
            };
            prop_assert!(read(&key).is_none_or(|key| !key.as_str().contains(char::is_control)));
            prop_assert_eq!(read(&serde_json::to_string(&key).unwrap()), key.parse().ok());
        }
    }
}
