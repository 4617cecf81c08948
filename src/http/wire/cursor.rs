//! A place in a list, as a text that is safe in a URL.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::input::bad_cursor;
use crate::http::Result;

pub fn encode(place: &str) -> String {
    URL_SAFE_NO_PAD.encode(place)
}

pub fn decode<T>(cursor: Option<String>, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let place = |cursor: String| parse(str::from_utf8(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?);
    cursor.map(|cursor| place(cursor).ok_or_else(bad_cursor)).transpose()
}
