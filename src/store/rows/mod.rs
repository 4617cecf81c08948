//! Each table's columns, in the order that all dialects share. Rows are read and written through
//! these declarations alone, and a test holds them against each engine's tables.

mod stored;
mod values;

pub(super) use stored::{Stored, TableBuilder, Values, columns, names_of, width_of};

use super::Result;
use super::driver::{Reply, Row};
use crate::domain::{
    Adjustment, Counters, Details, Entry, ErasedOrder, Item, ItemNumber, Order, OrderId, Placement, Rules, Slot,
    Standing, StandingChange, Variant, VariantChange,
};

/// The tables that hold items, each with its columns.
pub fn declared_tables() -> Vec<(&'static str, Vec<&'static str>)> {
    fn of_an_item<T: Stored>() -> Vec<&'static str> {
        [vec!["item"], T::names("")].concat()
    }
    vec![
        ("hotrow_items", Item::names("")),
        ("hotrow_details", [of_an_item::<Details>(), vec!["deleted_at"]].concat()),
        ("hotrow_variants", of_an_item::<Variant>()),
        ("hotrow_orders", of_an_item::<Order>()),
        ("hotrow_standings", of_an_item::<Standing>()),
        ("hotrow_adjustments", of_an_item::<Adjustment>()),
        ("hotrow_ledger", of_an_item::<LedgerRow>()),
    ]
}

columns!(Item { number, id, first_stock, counters, version, placement, rules_revision, rules, kind } without { variants });
columns!(Counters { available, reserved, sold });
columns!(Placement { role as "placement", epoch, peer, lease_until, pace });
columns!(Rules {
    price,
    currency,
    per_buyer_limit,
    starts_at,
    ends_at,
    hold_seconds,
    public as "is_public",
    challenge,
    paused,
});

columns!(Details { title, description });

columns!(Variant { number, id, first_stock, available, reserved, sold, price, title });
columns!(VariantChange { number, delta, expected });

columns!(Order {
    id,
    slot,
    quantity,
    unit_price,
    created_at,
    expires_at,
    revision,
    updated_at,
    status,
    currency,
    buyer,
    key as "idempotency_key",
    placed_reference,
    confirmed_reference,
    lines as "variant_lines",
    refunds,
});
columns!(Slot { buyer_hash, number as "slot" });

columns!(ErasedOrder { id, revision, buyer_hash, buyer, refunds });

columns!(Standing { buyer, held, returned });
columns!(StandingChange { by, held_max });

columns!(Adjustment { key as "idempotency_key", delta, expected, reason, created_at, variant, on_hand });

columns!(Entry { version, at as "written_at", delta, events });

/// A row of the ledger. Its entry is as it was decided, before the commit skipped any repeats.
pub(super) struct LedgerRow {
    entry: Entry,
    repeats: Option<Vec<OrderId>>,
}

columns!(LedgerRow { entry, repeats });

impl From<LedgerRow> for Entry {
    fn from(LedgerRow { mut entry, repeats }: LedgerRow) -> Self {
        if let Some(repeats) = repeats {
            entry.leave_out(&repeats);
        }
        entry
    }
}

/// Decodes a whole row of a table whose first column is the item's number.
pub(super) fn of_an_item<T: Stored>(row: &mut Row) -> Result<T> {
    ItemNumber::decode(row)?;
    T::decode(row)
}

pub(super) fn all_of_an_item<T: Stored>(reply: Reply) -> Result<Vec<T>> {
    reply.rows.into_iter().map(|mut row| of_an_item(&mut row)).collect()
}

/// Whole rows for a table whose first column is the item's number.
pub(super) fn with_items<'a, T: Stored>(rows: &'a [(ItemNumber, &'a T)]) -> TableBuilder<'a, (ItemNumber, &'a T)> {
    TableBuilder::of(rows).with(|(item, _)| item).with(|(_, value)| *value)
}

/// The rows that `hotrow_revise` takes.
pub(super) fn revisions<'a>(items: &'a [(&'a Item, &'a Details)]) -> TableBuilder<'a, (&'a Item, &'a Details)> {
    TableBuilder::of(items)
        .with(|(item, _)| &item.number)
        .with(|(item, _)| &item.rules)
        .with(|(_, details)| *details)
        .with(|(item, _)| &item.variants)
}
