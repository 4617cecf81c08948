//! An item: its identity and its counters. Its rules and details are in `rules`.

use std::ops::{Add, Sub};

use super::{Buyer, Details, ItemId, Placement, Refusal, Role, Rules, Stock, StoreName};

/// Stands for the item's id in every other table, where a fixed eight bytes keep the indexes small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemNumber(pub i64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub id: ItemId,
    pub number: ItemNumber,
    pub first_stock: Stock,
    pub counters: Counters,
    /// Counts the writes to this item. Each has one ledger entry.
    pub version: i64,
    pub rules: Rules,
    /// Counts the changes to the rules and details.
    pub rules_revision: i64,
    pub placement: Placement,
}

impl Item {
    /// To a buyer with a token, an item that is not public does not exist. `None` is the shop.
    pub fn check_visible_to(&self, buyer: Option<&Buyer>) -> Result<(), Refusal> {
        if buyer.is_some() && !self.rules.public {
            return Err(Refusal::NoSuchItem);
        }
        Ok(())
    }

    /// The row that a move's target starts from.
    pub fn incoming_from(&self, source: &StoreName, epoch: i64) -> Self {
        Self { placement: Placement::new(Role::Incoming, epoch, Some(source.clone())), ..self.clone() }
    }
}

/// Where an item's units are, or how a write shifts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub available: i64,
    pub reserved: i64,
    pub sold: i64,
}

impl Counters {
    pub fn available(units: i64) -> Self {
        Self { available: units, ..Self::default() }
    }

    pub fn total(self) -> i64 {
        self.available + self.reserved + self.sold
    }
}

impl Add for Counters {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            available: self.available + other.available,
            reserved: self.reserved + other.reserved,
            sold: self.sold + other.sold,
        }
    }
}

impl Sub for Counters {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + Self { available: -other.available, reserved: -other.reserved, sold: -other.sold }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewItem {
    pub id: ItemId,
    pub stock: Stock,
    pub rules: Rules,
    pub details: Details,
    /// The store that is to own it, if not `normal`.
    pub store: Option<StoreName>,
}
