//! An order and the states it passes through.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};
use strum::{EnumString, IntoStaticStr, VariantArray};

use super::{Buyer, Counters, Currency, Invalid, Key, Money, Note, Quantity, Slot, Timestamp, VariantId, VariantUnits};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OrderId(pub i64);

impl FromStr for OrderId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()));
        number.map(Self).ok_or_else(|| Invalid::new("must be the digits of an order id"))
    }
}

impl fmt::Display for OrderId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Serialize for OrderId {
    /// A string, because JavaScript would round the number.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
    VariantArray,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Reserved,
    Confirmed,
    Cancelled,
    Expired,
    Refunded,
}

impl Status {
    /// Whether the order's units are out of stock and count against its buyer's limit.
    pub fn holds_units(self) -> bool {
        matches!(self, Self::Reserved | Self::Confirmed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub id: OrderId,
    pub buyer: Buyer,
    pub key: Key,
    pub slot: Slot,
    pub quantity: Quantity,
    /// Empty unless the item has variants. Otherwise they add up to `quantity`, and have the prices.
    pub lines: Vec<Line>,
    pub unit_price: Option<Money>,
    pub currency: Option<Currency>,
    /// As sent with the order. It never changes, so that a retry can be told from a reused key.
    pub placed_reference: Option<Note>,
    pub created_at: Timestamp,
    /// Counts the changes to the fields below.
    pub revision: i64,
    pub status: Status,
    pub confirmed_reference: Option<Note>,
    pub updated_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// The oldest first. An order that schema 1 refunded has none.
    pub refunds: Vec<Refund>,
}

/// An order's units of one variant. It is stored as a JSON array of these fields, in this order.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Line {
    pub variant: VariantId,
    pub quantity: Quantity,
    pub unit_price: Option<Money>,
}

/// The serialized form of this type is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refund {
    /// `None` for a refund of all that was left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    pub quantity: Quantity,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<VariantUnits>,
    pub restock: bool,
}

impl Order {
    /// A buyer with a token sees only their own orders. `None` is the shop.
    pub fn is_visible_to(&self, buyer: Option<&Buyer>) -> bool {
        buyer.is_none_or(|buyer| *buyer == self.buyer)
    }

    pub fn reference(&self) -> Option<&Note> {
        self.confirmed_reference.as_ref().or(self.placed_reference.as_ref())
    }

    /// The price that all of its units have, if they have one price.
    pub fn common_price(&self) -> Option<Money> {
        let Some(first) = self.lines.first() else { return self.unit_price };
        first.unit_price.filter(|_| self.lines.iter().all(|line| line.unit_price == first.unit_price))
    }

    pub fn refunded(&self) -> i64 {
        if self.status == Status::Refunded {
            return self.quantity.get();
        }
        self.refunds.iter().map(|refund| refund.quantity.get()).sum()
    }

    /// Each line, with how many of its units are refunded.
    pub fn lines_and_refunded(&self) -> impl Iterator<Item = (&Line, i64)> {
        let mut refunded = BTreeMap::<&VariantId, i64>::new();
        for units in self.refunds.iter().flat_map(|refund| &refund.lines) {
            *refunded.entry(&units.variant).or_default() += units.quantity.get();
        }
        self.lines.iter().map(move |line| (line, refunded.get(&line.variant).copied().unwrap_or(0)))
    }

    /// What counts against its buyer's limit.
    pub fn units_held(&self) -> i64 {
        if self.status.holds_units() { self.quantity.get() - self.refunded() } else { 0 }
    }

    /// How this order, as it stands, has shifted its item's counters.
    pub fn effect(&self) -> Counters {
        self.effect_of_units(self.units_held())
    }

    /// The same for the counters of each line's variant.
    pub fn effects_of_lines(&self) -> impl Iterator<Item = Counters> {
        self.lines_and_refunded().map(|(line, refunded)| self.effect_of_units(line.quantity.get() - refunded))
    }

    fn effect_of_units(&self, units: i64) -> Counters {
        match self.status {
            Status::Reserved => Counters { available: -units, reserved: units, sold: 0 },
            Status::Confirmed => Counters { available: -units, reserved: 0, sold: units },
            Status::Cancelled | Status::Expired | Status::Refunded => Counters::default(),
        }
    }
}
