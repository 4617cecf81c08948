//! What can be asked of an item, and what it can answer.

use std::sync::Arc;

use super::{
    Adjust, Adjustment, Buyer, Details, Invalid, Item, Key, Money, NewVariant, Note, Order, OrderId, Patch, Quantity,
    Status, Stock, Timestamp, Title, VariantId, VariantUnits,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Place(Purchase),
    Change(Change),
    Adjust(Adjust),
    Revise(Box<Patch>),
    EditVariant(Box<VariantEdit>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Purchase {
    pub buyer: Buyer,
    pub key: Key,
    pub quantity: Quantity,
    /// One for each variant that is named, if any is. They add up to `quantity`.
    pub lines: Vec<VariantUnits>,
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
    Refund { scope: RefundScope, restock: bool },
    Extend { expires_at: Timestamp },
    Expire,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RefundScope {
    Part(Box<RefundPart>),
    /// All that is left. A key serves only to catch the retry of a partial refund that has lost its body.
    Rest(Option<Key>),
}

/// Some of an order's units. Unlike a refund of all that is left, it needs a key to be safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefundPart {
    pub key: Key,
    pub quantity: Quantity,
    /// As in a purchase.
    pub lines: Vec<VariantUnits>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VariantEdit {
    Add(NewVariant),
    /// `None` keeps a field, `Some(None)` clears it.
    Revise {
        id: VariantId,
        title: Option<Option<Title>>,
        price: Option<Option<Money>>,
    },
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
    #[error("the item has no such variant")]
    NoSuchVariant,
    #[error("the item has a variant with this id")]
    VariantExists,
    #[error("no units are available")]
    SoldOut,
    #[error("only {available} available")]
    InsufficientStock { available: i64 },
    #[error("no units of this variant are available")]
    VariantSoldOut(VariantId),
    #[error("only {available} of this variant available")]
    InsufficientVariantStock { variant: VariantId, available: i64 },
    #[error("{reserved} units are reserved, so fewer cannot be on hand; cancel some holds first")]
    MoreReserved { variant: Option<VariantId>, reserved: i64 },
    #[error("the limit is {limit} per buyer, and this buyer has {held}")]
    LimitReached { limit: Quantity, held: i64 },
    #[error("this buyer has given back {0} orders of this item, and can order more only through the shop")]
    TooManyReturned(usize),
    #[error("the sale starts at {starts_at}")]
    NotStarted { starts_at: Timestamp },
    #[error("the sale ended at {ends_at}")]
    Ended { ends_at: Timestamp },
    #[error("the sale is paused")]
    Paused,
    #[error("this item is ordered through the link that its challenge gives")]
    ChallengeRequired,
    #[error("this Idempotency-Key was used with other content; use a new key for a new request")]
    KeyReused,
    #[error("{available} are available, not the {expected} expected; read the item again")]
    StockChanged { available: i64, expected: Stock },
    #[error("the order is {0}")]
    OrderIs(Status),
    #[error("only {left} left to refund")]
    TooManyRefunded { left: i64 },
    #[error("{reserved} of its units are reserved; pause the item, and let those holds end first")]
    ItemHasHolds { reserved: i64 },
    #[error("{sold} of its units are sold; send `?with_orders=true` to delete their orders too")]
    ItemHasSales { sold: i64 },
    #[error(transparent)]
    Invalid(#[from] Invalid),
}
