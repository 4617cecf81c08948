//! The domain's single values as cells. Whatever is read is checked as a client's input would be.

use compact_str::CompactString;

use super::stored::{Stored, Values, encode_ints, encode_texts};
use crate::domain::{
    Buyer, Currency, Delta, Description, Event, HoldSeconds, ItemId, ItemNumber, Key, Money, Note, OrderId, Quantity,
    Role, Status, Stock, StoreName, Timestamp, Title,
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
    ItemId, Buyer, Key, Note, Title, Description, Currency, StoreName as CompactString,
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
    bool as i64,
    read: |number| Ok(number != 0),
    write: encode_ints(|flag| i64::from(*flag))
}

one_column! {
    Status, Role as CompactString,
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
