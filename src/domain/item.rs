//! An item: its counters, its rules and its description.

use std::ops::{Add, Sub};

use super::{
    Buyer, Currency, Description, HoldSeconds, Invalid, ItemId, Money, Placement, Quantity, Refusal, Role, Stock,
    StoreName, Timestamp, Title,
};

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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub price: Option<Money>,
    pub currency: Option<Currency>,
    pub per_buyer_limit: Option<Quantity>,
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    pub hold_seconds: Option<HoldSeconds>,
    pub public: bool,
    pub challenge: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    NotStarted { starts_at: Timestamp },
    Open,
    Ended { ends_at: Timestamp },
}

impl Rules {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.starts_at.zip(self.ends_at).is_some_and(|(starts_at, ends_at)| ends_at <= starts_at) {
            return Err(Invalid::new("ends_at: must be later than starts_at"));
        }
        if self.public && (self.per_buyer_limit.is_none() || self.hold_seconds.is_none()) {
            return Err(Invalid::new(
                "public: needs per_buyer_limit and hold_seconds, or one visitor could take the whole stock unpaid",
            ));
        }
        Ok(())
    }

    pub fn phase(&self, now: Timestamp) -> Phase {
        match (self.starts_at, self.ends_at) {
            (_, Some(ends_at)) if now >= ends_at => Phase::Ended { ends_at },
            (Some(starts_at), _) if now < starts_at => Phase::NotStarted { starts_at },
            _ => Phase::Open,
        }
    }
}

/// What people read about an item. No rule depends on it, so a sale never loads it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    pub title: Option<Title>,
    pub description: Option<Description>,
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

/// A change of rules and details. `None` keeps a field, `Some(None)` clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patch {
    pub title: Option<Option<Title>>,
    pub description: Option<Option<Description>>,
    pub price: Option<Option<Money>>,
    pub currency: Option<Option<Currency>>,
    pub per_buyer_limit: Option<Option<Quantity>>,
    pub starts_at: Option<Option<Timestamp>>,
    pub ends_at: Option<Option<Timestamp>>,
    pub hold_seconds: Option<Option<HoldSeconds>>,
    pub public: Option<bool>,
    pub challenge: Option<bool>,
}

impl Patch {
    pub fn apply(&self, rules: &Rules, details: &Details) -> Result<(Rules, Details), Invalid> {
        fn pick<T: Clone>(patched: &Option<T>, current: &T) -> T {
            patched.as_ref().unwrap_or(current).clone()
        }
        let rules = Rules {
            price: pick(&self.price, &rules.price),
            currency: pick(&self.currency, &rules.currency),
            per_buyer_limit: pick(&self.per_buyer_limit, &rules.per_buyer_limit),
            starts_at: pick(&self.starts_at, &rules.starts_at),
            ends_at: pick(&self.ends_at, &rules.ends_at),
            hold_seconds: pick(&self.hold_seconds, &rules.hold_seconds),
            public: pick(&self.public, &rules.public),
            challenge: pick(&self.challenge, &rules.challenge),
        };
        rules.check()?;
        let details = Details {
            title: pick(&self.title, &details.title),
            description: pick(&self.description, &details.description),
        };
        Ok((rules, details))
    }
}
