//! Ids as they stand in a path.

use std::str::FromStr;

use hyper::header::HeaderValue;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::problem::Problem;
use crate::domain::{Buyer, Invalid, ItemId, OrderId, Refusal, VariantId};
use crate::http::Result;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn item_id(segment: &str) -> Result<ItemId> {
    decode("item", segment)
}

pub fn variant_id(segment: &str) -> Result<VariantId> {
    decode("variant", segment)
}

pub fn buyer_name(segment: &str) -> Result<Buyer> {
    decode("buyer", segment)
}

fn decode<Id: FromStr<Err = Invalid>>(name: &str, segment: &str) -> Result<Id> {
    let text = percent_decode_str(segment).decode_utf8();
    let text = text.map_err(|_| Problem::invalid(name, "must be percent-encoded UTF-8"))?;
    text.parse().map_err(|invalid| Problem::invalid(name, invalid))
}

pub fn order_id(segment: &str) -> Result<OrderId> {
    segment.parse().map_err(|_| Refusal::NoSuchOrder.into())
}

/// An item's id as it stands in a path.
pub fn segment(item: &ItemId) -> impl std::fmt::Display {
    utf8_percent_encode(item.as_str(), RESERVED)
}

/// The path of an item or, with `order`, of one of its orders.
pub fn location(item: &ItemId, order: Option<OrderId>) -> HeaderValue {
    let item = segment(item);
    let path = match order {
        Some(order) => format!("/v1/items/{item}/orders/{order}"),
        None => format!("/v1/items/{item}"),
    };
    path.try_into().expect("a percent-encoded path is ASCII")
}
