//! The domain's values as the OpenAPI document describes them, with the bounds that the types check.

use strum::VariantArray;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::domain::{
    Buyer, Currency, Delta, Description, HoldSeconds, ItemId, Key, Money, Note, OrderId, Quantity, Status, Stock,
    StoreName, Timestamp, Title, VariantId,
};

macro_rules! schemas {
    ($($name:ty => $schema:expr),+ $(,)?) => {$(
        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }

        impl ToSchema for $name {}
    )+};
}

schemas! {
    ItemId => line(Self::BYTES),
    VariantId => line(Self::BYTES),
    Buyer => line(Self::BYTES),
    Key => line(Self::BYTES),
    Note => line(Self::BYTES),
    Title => line(Self::BYTES),
    StoreName => line(Self::BYTES),
    Description => text(Self::BYTES),
    Currency => string().pattern(Some("^[A-Za-z]{3}$")),
    Quantity => integer(Self::RANGE),
    Stock => integer(Self::RANGE),
    Delta => integer(Self::RANGE),
    HoldSeconds => integer(Self::RANGE),
    Money => integer(Self::RANGE).description(Some("In minor units, such as cents")),
    OrderId => string().pattern(Some("^[0-9]+$")).description(Some("64 bits, so a string: JavaScript would round a number")),
    Timestamp => string().format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime))),
    Status => string().enum_values(Some(Self::VARIANTS.iter().map(<&str>::from))),
}

fn string() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

fn text(bytes: std::ops::RangeInclusive<usize>) -> ObjectBuilder {
    let description = format!("At most {} bytes of UTF-8, compared byte for byte", bytes.end());
    string().min_length(Some(*bytes.start())).max_length(Some(*bytes.end())).description(Some(description))
}

fn line(bytes: std::ops::RangeInclusive<usize>) -> ObjectBuilder {
    text(bytes).pattern(Some(r"^[^\x00-\x1f\x7f-\x9f]*$"))
}

fn integer(range: std::ops::RangeInclusive<i64>) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::Integer).minimum(Some(*range.start())).maximum(Some(*range.end()))
}
