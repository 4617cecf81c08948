//! The domain's single values as cells. Whatever is read is checked as a client's input would be.

use compact_str::CompactString;

use super::stored::{Stored, TableBuilder, Values, encode_ints, encode_texts};
use crate::domain::{
    Buyer, Currency, Delta, Description, Event, HoldSeconds, ItemId, ItemKind, ItemNumber, Key, Line, Money, Note,
    OrderId, Quantity, Refund, Role, Status, Stock, StoreName, Timestamp, Title, Variant, VariantId,
};
use crate::store::driver::{Row, Table};
use crate::store::{Result, StoreError};

macro_rules! one_column {
    ($($type:ty),+ as $cell:ty, read: $read:expr, write: $encode:ident($write:expr)) => {$(
        impl Stored for $type {
            fn decode(row: &mut Row) -> Result<Self> {
                <$cell>::decode(row).and_then($read)
            }

            fn encode<'a>(values: impl Values<'a, Self>, table: &mut Table<'a>) {
                $encode(values, $write, table);
            }
        }
    )+};
}

one_column! {
    ItemId, VariantId, Buyer, Key, Note, Title, Description, Currency, StoreName as CompactString,
    read: |text| Ok(text.try_into()?),
    write: encode_texts(|text| text.as_str().into())
}

one_column! {
    Quantity, Stock, Delta, Money, HoldSeconds as i64,
    read: |number| Ok(number.try_into()?),
    write: encode_ints(|number| number.get())
}

one_column! {
    Timestamp, OrderId, ItemNumber as i64,
    read: |number| Ok(Self(number)),
    write: encode_ints(|number| number.0)
}

one_column! {
    usize as i64,
    read: |number| usize::try_from(number).map_err(|_| StoreError::Corrupt(format!("a position is {number}"))),
    write: encode_ints(|number| *number as i64)
}

one_column! {
    bool as i64,
    read: |number| Ok(number != 0),
    write: encode_ints(|flag| i64::from(*flag))
}

one_column! {
    Status, Role, ItemKind as CompactString,
    read: |name| name.parse().map_err(|_| StoreError::Corrupt(format!("no state is named {name:?}"))),
    write: encode_texts(|state| <&str>::from(state).into())
}

one_column! {
    Vec<Event> as CompactString,
    read: |json| serde_json::from_str(&json).map_err(|error| StoreError::Corrupt(format!("the ledger's events: {error}"))),
    write: encode_texts(|events| serde_json::to_string(events).expect("events always serialize").into())
}

one_column! {
    Vec<i64> as CompactString,
    read: |json| serde_json::from_str(&json).map_err(|error| StoreError::Corrupt(format!("a list of numbers: {error}"))),
    write: encode_texts(|numbers| serde_json::Value::from(&numbers[..]).to_string().into())
}

one_column! {
    Vec<OrderId> as Vec<i64>,
    read: |ids| Ok(ids.into_iter().map(OrderId).collect()),
    write: encode_texts(|ids| serde_json::Value::from_iter(ids.iter().map(|id| id.0)).to_string().into())
}

/// A JSON array in one column, which is NULL if the list is empty.
macro_rules! json_list {
    ($type:ty, $name:literal, write: $write:expr) => {
        impl Stored for Vec<$type> {
            fn decode(row: &mut Row) -> Result<Self> {
                let Some(json) = Option::<CompactString>::decode(row)? else { return Ok(vec![]) };
                serde_json::from_str(&json).map_err(|error| StoreError::Corrupt(format!("{}: {error}", $name)))
            }

            fn encode<'a>(lists: impl Values<'a, Self>, table: &mut Table<'a>) {
                let write: fn(&[$type]) -> String = $write;
                encode_texts(lists.map(|list| list.filter(|list| !list.is_empty())), |list| write(list).into(), table);
            }
        }
    };
}

json_list!(Variant, "an item's variants", write: |variants| TableBuilder::of(variants).with(|variant| variant).json());

json_list!(Line, "an order's lines", write: |lines| {
    let rows: Vec<_> = lines.iter().map(|line| (&line.variant, line.quantity, line.unit_price)).collect();
    serde_json::to_string(&rows).expect("lines always serialize")
});

json_list!(Refund, "an order's refunds", write: |refunds| serde_json::to_string(refunds).expect("refunds always serialize"));
