//! Reads of one store's rows, a bounded page at a time. They say nothing of who owns the item: see
//! [`super::Stores::page`].

mod adjustments;
mod holds;
mod items;
mod ledger;
mod orders;
mod snapshot;
mod standings;

pub use adjustments::Adjustments;
pub(super) use holds::HotRows;
pub use holds::{DueHold, DueHoldPage, DueHoldQuery, HoldPosition, Holds, HotRow};
pub use items::Items;
pub use ledger::Ledger;
pub use orders::{OrderFilter, OrderPage, OrderSummary, Orders};
pub(super) use snapshot::SnapshotReader;
pub use snapshot::Wanted;
pub use standings::Standings;

/// The size of the pages in which hotrow itself walks a table.
pub const ROWS_PER_PAGE: usize = 2000;
