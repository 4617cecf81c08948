//! Reads bodies, query strings and headers. Whatever is wrong is named by its field.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::HeaderMap;
use hyper::body::{Body, Incoming};
use hyper::header::HeaderName;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Result;
use super::problem::{Code, Problem};
use super::server::Request;
use crate::domain::Key;

/// Each limit holds the longest valid body, even with every character escaped.
pub(super) const ORDER_BYTES_MAX: usize = 8 * 1024;
pub(super) const ITEM_BYTES_MAX: usize = 128 * 1024;
pub(super) const BATCH_BYTES_MAX: usize = 8 * 1024 * 1024;
pub(super) const PAGE_SIZE_MAX: usize = 1000;
const PAGE_SIZE_DEFAULT: usize = 100;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
static PREFER: HeaderName = HeaderName::from_static("prefer");

pub(super) async fn body(body: Incoming, bytes_max: usize) -> Result<Bytes> {
    // Most bodies are one frame, which needs no copy. Kept frames would each pin a read buffer, however small they are.
    let (mut first, mut all) = (Bytes::new(), Vec::new());
    let keep = |data: Bytes| match (first.is_empty(), all.is_empty()) {
        (true, true) => first = data,
        _ => [std::mem::take(&mut first), data].iter().for_each(|part| all.extend_from_slice(part)),
    };
    read(body, bytes_max, keep).await?;
    Ok(if all.is_empty() { first } else { all.into() })
}

/// A client that is still sending when the connection closes may never see its refusal.
pub(super) async fn discard(body: Incoming, bytes_max: usize) -> Result<()> {
    read(body, bytes_max, drop).await
}

async fn read(body: Incoming, bytes_max: usize, mut take: impl FnMut(Bytes)) -> Result<()> {
    let too_large = || Problem::new(Code::TooLarge, format!("the body must be at most {bytes_max} bytes"));
    if body.size_hint().lower() > bytes_max as u64 {
        return Err(too_large());
    }
    let mut body = Limited::new(body, bytes_max);
    let frames = async {
        while let Some(frame) = body.frame().await {
            frame?.into_data().into_iter().for_each(&mut take);
        }
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(())
    };
    match tokio::time::timeout(BODY_TIMEOUT, frames).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Problem::invalid("body", error)),
        Err(_) => Err(Problem::new(Code::RequestTimeout, format!("the body must arrive within {BODY_TIMEOUT:?}"))),
    }
}

/// An empty body counts as `{}`.
pub(super) fn json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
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

pub(super) fn query<T: DeserializeOwned>(request: &Request) -> Result<T> {
    let pairs = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
        .map_err(|error| at_field("query", &error))
}

fn at_field<E: std::fmt::Display>(whole: &str, error: &serde_path_to_error::Error<E>) -> Problem {
    match error.path().iter().len() {
        0 => Problem::invalid(whole, error.inner()),
        _ => Problem::invalid(error.path(), error.inner()),
    }
}

pub(super) fn page_size(limit: Option<usize>) -> Result<usize> {
    let within = Some(limit.unwrap_or(PAGE_SIZE_DEFAULT)).filter(|limit| (1..=PAGE_SIZE_MAX).contains(limit));
    within.ok_or_else(|| Problem::invalid("limit", format_args!("must be from 1 to {PAGE_SIZE_MAX}")))
}

pub(super) fn bad_cursor() -> Problem {
    Problem::invalid("after", "must be a `next` that this list gave")
}

pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Key> {
    let invalid = |reason: &dyn std::fmt::Display| Problem::invalid("Idempotency-Key", reason);
    let mut values = headers.get_all(&IDEMPOTENCY_KEY).into_iter();
    let (Some(value), None) = (values.next(), values.next()) else {
        return Err(invalid(
            &"send this header once, with a new value for each order and the same one for its retries",
        ));
    };
    let text = str::from_utf8(value.as_bytes()).map_err(|_| invalid(&"must be UTF-8"))?;
    // A structured field's string escapes as JSON does.
    let unquoted = text.starts_with('"').then(|| serde_json::from_str::<String>(text).ok()).flatten();
    unquoted.as_deref().unwrap_or(text).parse().map_err(|reason| invalid(&reason))
}

/// How long the client will wait, if it sent `Prefer: respond-async` (RFC 7240).
pub(super) fn patience(headers: &HeaderMap) -> Option<Duration> {
    let (mut is_async, mut seconds) = (false, 0);
    for preference in
        headers.get_all(&PREFER).iter().filter_map(|value| value.to_str().ok()).flat_map(|text| text.split([',', ';']))
    {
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
