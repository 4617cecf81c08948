//! The catalogue as CSV, read as spreadsheets save it and written so that they show it as text.

mod cells;
mod export;
mod import;
mod sheet;

pub use export::export;
pub use import::{ImportError, ImportPlan};
pub use sheet::{FILE_BYTES_MAX, Fault, Sheet};

/// The columns, named as the item's fields are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Column {
    Id,
    Stock,
    Title,
    Description,
    Price,
    Currency,
    PerBuyerLimit,
    StartsAt,
    EndsAt,
    HoldSeconds,
    Public,
    Challenge,
    Store,
}
