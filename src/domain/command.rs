//! What can be asked of an item, and what it can answer.

use std::sync::Arc;

use super::{
    Buyer, Delta, Details, Invalid, Item, Key, Note, Order, OrderId, Patch, Quantity, Status, Stock, Timestamp,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Place(Purchase),
    Change(Change),
    Adjust(Adjust),
    Revise(Box<Patch>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Purchase {
    pub buyer: Buyer,
    pub key: Key,
    pub quantity: Quantity,
    pub reference: Option<Note>,
    pub caller: Caller,
}

impl Purchase {
    /// The buyer, if they ask with their own token.
    pub fn by(&self) -> Option<&Buyer> {
        (self.caller != Caller::Shop).then_some(&self.buyer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Shop,
    /// The buyer's own browser, which sees only public items.
    Buyer {
        passed_challenge: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub order: OrderId,
    pub action: Action,
    /// Set when a buyer asks, who may touch only their own orders on public items.
    pub by: Option<Buyer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Confirm { reference: Option<Note> },
    Cancel,
    Refund,
    Extend { expires_at: Timestamp },
    Expire,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adjust {
    pub key: Key,
    pub change: StockChange,
    pub reason: Option<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StockChange {
    By(Delta),
    /// `expected` is what the caller last saw, so that a stale form cannot undo a sale.
    To {
        set: Stock,
        expected: Stock,
    },
}

impl StockChange {
    pub fn delta(self) -> i64 {
        match self {
            Self::By(delta) => delta.get(),
            Self::To { set, expected } => set.get() - expected.get(),
        }
    }

    pub fn expected(self) -> Option<Stock> {
        match self {
            Self::By(_) => None,
            Self::To { expected, .. } => Some(expected),
        }
    }
}

/// An adjustment that took effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adjustment {
    pub request: Adjust,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Order(Arc<Order>),
    Adjustment(Arc<Adjustment>),
    Revised(Arc<(Item, Details)>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such item")]
    NoSuchItem,
    #[error("the item has no such order")]
    NoSuchOrder,
    #[error("no units are available")]
    SoldOut,
    #[error("only {available} available")]
    InsufficientStock { available: i64 },
    #[error("the limit is {limit} per buyer, and this buyer has {held}")]
    LimitReached { limit: Quantity, held: i64 },
    #[error("this buyer has given back {0} orders of this item, and can order more only through the shop")]
    TooManyReturned(usize),
    #[error("the sale starts at {starts_at}")]
    NotStarted { starts_at: Timestamp },
    #[error("the sale ended at {ends_at}")]
    Ended { ends_at: Timestamp },
    #[error("this item is ordered through the link that its challenge gives")]
    ChallengeRequired,
    #[error("this Idempotency-Key was used with other content; use a new key for a new request")]
    KeyReused,
    #[error("{available} are available, not the {expected} expected; read the item again")]
    StockChanged { available: i64, expected: Stock },
    #[error("the order is {0}")]
    OrderIs(Status),
    #[error(transparent)]
    Invalid(#[from] Invalid),
}
