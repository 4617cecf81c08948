//! The columns, named as the item's fields are. Those of its rules and details come from their one
//! declaration, in `domain/rules.rs`.

use super::cells;
use crate::domain::{
    Currency, Description, HoldSeconds, Invalid, ItemId, ItemKind, Money, Patch, Quantity, Stock, StoreName, Timestamp,
    Title, with_item_fields,
};
use crate::store::Owned;

pub const ID: &str = "id";
pub const STOCK: &str = "stock";
pub const STORE: &str = "store";

pub struct SheetColumn {
    pub name: &'static str,
    /// Puts a cell's value into its row.
    pub read: fn(&str, &mut RowValues) -> Result<(), Invalid>,
    /// An item's cell.
    pub write: fn(&Owned) -> String,
}

/// What the cells of one row have said so far.
#[derive(Default)]
pub struct RowValues {
    pub id: Option<ItemId>,
    pub stock: Option<Stock>,
    pub store: Option<StoreName>,
    pub patch: Patch,
}

macro_rules! define_columns {
    (
        details { $($(#[$detail_note:meta])* $detail:ident: $detail_type:ty,)* }
        rules { $($(#[$rule_note:meta])* $rule:ident: $rule_type:ty,)* }
    ) => {
        /// In the order of an export.
        pub const COLUMNS: &[SheetColumn] = &[
            SheetColumn {
                name: ID,
                read: |cell, row| cells::id(cell).map(|id| row.id = Some(id)),
                write: |owned| guarded(&owned.snapshot.item.id),
            },
            SheetColumn {
                name: STOCK,
                read: |cell, row| cells::whole_number(cell).map(|stock| row.stock = stock),
                // A row cannot hold variants. Without a stock, it cannot create a plain item in their place either.
                write: |owned| match owned.snapshot.item.kind {
                    ItemKind::Plain => guarded(&owned.snapshot.item.counters.available),
                    ItemKind::Variants | ItemKind::Shared => String::new(),
                },
            },
            $(SheetColumn {
                name: stringify!($detail),
                read: |cell, row| CellValue::from_cell(cell).map(|value| row.patch.$detail = Some(value)),
                write: |owned| owned.snapshot.details.$detail.to_cell(),
            },)*
            $(SheetColumn {
                name: stringify!($rule),
                read: |cell, row| CellValue::from_cell(cell).map(|value| row.patch.$rule = Some(value)),
                write: |owned| owned.snapshot.item.rules.$rule.to_cell(),
            },)*
            SheetColumn {
                name: STORE,
                read: |cell, row| cells::text(cell).map(|store| row.store = store),
                write: |owned| guarded(owned.store.name()),
            },
            // Only orders change these two, so an import passes over them.
            SheetColumn {
                name: "reserved",
                read: |_, _| Ok(()),
                write: |owned| guarded(&owned.snapshot.item.counters.reserved),
            },
            SheetColumn {
                name: "sold",
                read: |_, _| Ok(()),
                write: |owned| guarded(&owned.snapshot.item.counters.sold),
            },
        ];
    };
}

with_item_fields!(define_columns);

/// Case, spaces, `_`, `-` and quotes do not count, so `Per-Buyer Limit` is `per_buyer_limit`.
pub fn named(heading: &str) -> Option<&'static SheetColumn> {
    let is_ignored = |character: char| character.is_whitespace() || "_-\"".contains(character);
    let letters = |name: &str| name.to_lowercase().replace(is_ignored, "");
    let heading = letters(heading);
    COLUMNS.iter().find(|column| letters(column.name) == heading)
}

pub fn names() -> Vec<&'static str> {
    COLUMNS.iter().map(|column| column.name).collect()
}

/// The type of a rule or a detail, which decides how its cells are spelt.
trait CellValue: Sized {
    fn from_cell(cell: &str) -> Result<Self, Invalid>;
    fn to_cell(&self) -> String;
}

impl CellValue for bool {
    fn from_cell(cell: &str) -> Result<Self, Invalid> {
        cells::flag(cell)
    }

    fn to_cell(&self) -> String {
        self.to_string()
    }
}

/// For these types, a blank cell is `None`.
macro_rules! optional_cells {
    ($($type:ty => $read:path,)+) => {$(
        impl CellValue for Option<$type> {
            fn from_cell(cell: &str) -> Result<Self, Invalid> {
                $read(cell)
            }

            fn to_cell(&self) -> String {
                self.as_ref().map(guarded).unwrap_or_default()
            }
        }
    )+};
}

optional_cells! {
    Title => cells::text,
    Description => cells::text,
    Currency => cells::text,
    Money => cells::minor_units,
    Quantity => cells::whole_number,
    HoldSeconds => cells::whole_number,
    Timestamp => cells::time,
}

fn guarded(value: &impl ToString) -> String {
    cells::guard(&value.to_string()).into_owned()
}
