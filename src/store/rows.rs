//! The domain's types as table rows, in the column order that all dialects share.

use compact_str::CompactString;

use super::value::{Columns, Decode, Row};
use super::{Result, StoreError};
use crate::domain::{
    Adjust, Adjustment, Buyer, Counters, Currency, Delta, Description, Details, Entry, HoldSeconds, Item, ItemId,
    ItemNumber, Key, Money, Note, Order, OrderId, Placement, Quantity, Role, Rules, Slot, Status, Stock, StockChange,
    StoreName, Timestamp, Title,
};

pub(super) const ITEM_COLUMNS: usize = 21;

macro_rules! decode {
    ($cell:ty, $convert:expr; $($name:ty),+) => {$(
        impl Decode for $name {
            fn decode(row: &mut Row) -> Result<Self> {
                row.get::<$cell>().and_then($convert)
            }
        }
    )+};
}

decode!(CompactString, |text| Ok(text.try_into()?); ItemId, Buyer, Key, Note, Title, Description, Currency, StoreName);
decode!(i64, |number| Ok(number.try_into()?); Quantity, Stock, Delta, Money, HoldSeconds);
decode!(i64, |number| Ok(Self(number)); Timestamp, OrderId, ItemNumber);
decode!(i64, |number| Ok(number != 0); bool);
decode!(CompactString, |text| text.parse().map_err(|_| StoreError::Corrupt(format!("no state is named {text:?}"))); Status, Role);

impl Decode for Counters {
    fn decode(row: &mut Row) -> Result<Self> {
        Ok(Self { available: row.get()?, reserved: row.get()?, sold: row.get()? })
    }
}

impl Decode for Item {
    fn decode(row: &mut Row) -> Result<Self> {
        Ok(Self {
            number: row.get()?,
            id: row.get()?,
            first_stock: row.get()?,
            counters: row.get()?,
            version: row.get()?,
            placement: Placement {
                role: row.get()?,
                epoch: row.get()?,
                peer: row.get()?,
                lease_until: row.get()?,
                pace: row.get()?,
            },
            rules_revision: row.get()?,
            rules: Rules {
                price: row.get()?,
                currency: row.get()?,
                per_buyer_limit: row.get()?,
                starts_at: row.get()?,
                ends_at: row.get()?,
                hold_seconds: row.get()?,
                public: row.get()?,
                challenge: row.get()?,
            },
        })
    }
}

impl Decode for Order {
    fn decode(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.skip(1).get()?,
            buyer: row.get()?,
            slot: match (row.get::<CompactString>()?.is_empty(), row.get()?) {
                (true, number) => Slot::Numbered(number),
                (false, _) => Slot::Keyed,
            },
            key: row.get()?,
            quantity: row.get()?,
            unit_price: row.get()?,
            currency: row.get()?,
            placed_reference: row.get()?,
            created_at: row.get()?,
            status: row.get()?,
            expires_at: row.get()?,
            revision: row.get()?,
            confirmed_reference: row.get()?,
            updated_at: row.get()?,
        })
    }
}

impl Decode for Adjustment {
    fn decode(row: &mut Row) -> Result<Self> {
        let key = row.skip(1).get()?;
        let change = match (row.get::<Delta>()?, row.get::<Option<Stock>>()?) {
            (delta, None) => StockChange::By(delta),
            (delta, Some(expected)) => StockChange::To { set: (expected.get() + delta.get()).try_into()?, expected },
        };
        Ok(Self { request: Adjust { key, change, reason: row.get()? }, created_at: row.get()? })
    }
}

impl Decode for Entry {
    fn decode(row: &mut Row) -> Result<Self> {
        let (version, at, delta) = (row.skip(1).get()?, row.get()?, row.get()?);
        let events = serde_json::from_str(&row.get::<CompactString>()?)
            .map_err(|error| StoreError::Corrupt(format!("the events of ledger version {version}: {error}")))?;
        Ok(Self { version, at, delta, events })
    }
}

pub(super) fn events_text(events: &[crate::domain::Event]) -> String {
    serde_json::to_string(events).expect("events always serialize")
}

pub(super) fn micros(time: Option<Timestamp>) -> Option<i64> {
    time.map(|time| time.0)
}

/// The `slot_key` and `slot_number` columns.
pub(super) fn slot(order: &Order) -> (&str, i64) {
    match order.slot {
        Slot::Numbered(number) => ("", number),
        Slot::Keyed => (order.key.as_str(), 0),
    }
}

pub(super) type OrderRow<'a> = (ItemNumber, &'a Order);

/// The columns of `hotrow_orders` that a new order sets.
pub(super) fn new_orders<'a>(orders: &'a [OrderRow<'a>]) -> Columns<'a, OrderRow<'a>> {
    Columns::of(orders)
        .int(|(item, _)| item.0)
        .int(|(_, order)| order.id.0)
        .text(|(_, order)| order.buyer.as_str())
        .text(|(_, order)| slot(order).0)
        .int(|(_, order)| slot(order).1)
        .text(|(_, order)| order.key.as_str())
        .int(|(_, order)| order.quantity.get())
        .int(|(_, order)| order.unit_price.map(Money::get))
        .text(|(_, order)| order.currency.as_ref().map(Currency::as_str))
        .text(|(_, order)| order.placed_reference.as_ref().map(Note::as_str))
        .int(|(_, order)| order.created_at.0)
        .text(|(_, order)| <&str>::from(order.status))
        .int(|(_, order)| micros(order.expires_at))
}

impl<'a> Columns<'a, OrderRow<'a>> {
    /// The last three columns of `hotrow_orders`.
    pub fn with_revisions(self) -> Self {
        self.int(|(_, order)| order.revision)
            .text(|(_, order)| order.confirmed_reference.as_ref().map(Note::as_str))
            .int(|(_, order)| order.updated_at.0)
    }
}

pub(super) fn adjustments(adjustments: &[(ItemNumber, &Adjustment)]) -> String {
    Columns::of(adjustments)
        .int(|(item, _)| item.0)
        .text(|(_, adjustment)| adjustment.request.key.as_str())
        .int(|(_, adjustment)| adjustment.request.change.delta())
        .int(|(_, adjustment)| adjustment.request.change.expected().map(Stock::get))
        .text(|(_, adjustment)| adjustment.request.reason.as_ref().map(Note::as_str))
        .int(|(_, adjustment)| adjustment.created_at.0)
        .json()
}

/// The rows that `hotrow_revise` takes.
pub(super) fn revisions<'a, Record>(
    records: &'a [Record],
    parts: impl Fn(&'a Record) -> (ItemNumber, &'a Rules, &'a Details),
) -> Columns<'a, Record> {
    let (rules, details) = (|record| parts(record).1, |record| parts(record).2);
    Columns::of(records)
        .int(|record| parts(record).0.0)
        .int(|record| rules(record).price.map(Money::get))
        .text(|record| rules(record).currency.as_ref().map(Currency::as_str))
        .int(|record| rules(record).per_buyer_limit.map(Quantity::get))
        .int(|record| micros(rules(record).starts_at))
        .int(|record| micros(rules(record).ends_at))
        .int(|record| rules(record).hold_seconds.map(HoldSeconds::get))
        .int(|record| i64::from(rules(record).public))
        .int(|record| i64::from(rules(record).challenge))
        .text(|record| details(record).title.as_ref().map(Title::as_str))
        .text(|record| details(record).description.as_ref().map(Description::as_str))
}

pub(super) fn new_items(items: &[(Item, Details)]) -> String {
    revisions(items, |(item, details)| (item.number, &item.rules, details))
        .text(|(item, _)| item.id.as_str())
        .int(|(item, _)| item.first_stock.get())
        .int(|(item, _)| item.rules_revision)
        .text(|(item, _)| <&str>::from(item.placement.role))
        .int(|(item, _)| item.placement.epoch)
        .text(|(item, _)| item.placement.peer.as_ref().map(StoreName::as_str))
        .int(|(item, _)| micros(item.placement.lease_until))
        .json()
}
