//! Items, orders, commands and the rules that bind them. No I/O, no clock, no async.

mod command;
mod decide;
mod item;
mod ledger;
mod order;
mod placement;
mod rules;
mod slot;
mod time;
mod values;

pub mod audit;
pub mod moves;
pub mod snowflake;

pub use command::{Action, Adjust, Adjustment, Caller, Change, Command, Outcome, Purchase, Refusal, StockChange};
pub use decide::{Batch, Decision, Snapshot, StandingChange, Verdict, decide};
pub use item::{Counters, Item, ItemNumber, NewItem};
pub use ledger::{Entry, Event, OrderEvent};
pub use order::{Order, OrderId, Status};
pub use placement::{Placement, Role, Transition};
pub(crate) use rules::with_item_fields;
pub use rules::{Details, InvalidField, Patch, Phase, Rules};
pub use slot::{Slot, SlotHasher, Standing};
pub use time::Timestamp;
pub use values::{
    Buyer, Currency, Delta, Description, HoldSeconds, INTEGER_MAX, Invalid, ItemId, Key, Money, Note, Quantity, Stock,
    StoreName, Title,
};
