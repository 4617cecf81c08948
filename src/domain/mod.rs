//! Items, orders, commands and the rules that bind them. No I/O, no clock, no async.

mod adjustment;
mod command;
mod decide;
mod erasure;
mod item;
mod ledger;
mod order;
mod placement;
mod rules;
mod slot;
mod time;
mod values;
mod variant;

pub mod audit;
pub mod moves;
pub mod snowflake;

pub use adjustment::{Adjust, Adjustment, StockChange};
pub use command::{Action, Caller, Change, Command, Outcome, Purchase, RefundPart, RefundScope, Refusal, VariantEdit};
pub use decide::{Batch, Decision, Snapshot, StandingChange, VariantChange, Verdict, decide};
pub use erasure::{ErasedOrder, Erasure};
pub use item::{Counters, Item, ItemKind, ItemNumber, NewItem};
pub use ledger::{Entry, Event, OrderEvent};
pub use order::{Line, Order, OrderId, Refund, Status};
pub use placement::{Placement, Role, Transition};
pub(crate) use rules::with_item_fields;
pub use rules::{Details, InvalidField, Patch, Phase, Rules};
pub use slot::{Slot, SlotHasher, Standing};
pub use time::Timestamp;
pub use values::{
    Buyer, Currency, Delta, Description, HoldSeconds, INTEGER_MAX, Invalid, ItemId, Key, Money, Note, Quantity, Stock,
    StoreName, Title, VariantId,
};
pub use variant::{NewVariant, VARIANTS_MAX, Variant, VariantUnits};
