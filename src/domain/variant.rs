//! An item's variants, such as sizes or ticket types. They share its lane, its ledger and its limit.

use serde::{Deserialize, Serialize};

use super::{Counters, INTEGER_MAX, InvalidField, Money, Quantity, Stock, Title, VariantId};

pub const VARIANTS_MAX: usize = 200;

/// READ gives it as a JSON array of these fields, in this order.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Variant {
    /// Its position among the item's variants, from 0. None is ever removed.
    pub number: usize,
    pub id: VariantId,
    /// This and `available` are `None` if only the item's capacity bounds the variant.
    pub first_stock: Option<Stock>,
    pub available: Option<i64>,
    pub reserved: i64,
    pub sold: i64,
    /// `None` follows the item's.
    pub price: Option<Money>,
    pub title: Option<Title>,
}

impl Variant {
    /// `None` if it has no stock of its own.
    pub fn counters(&self) -> Option<Counters> {
        Some(Counters { available: self.available?, reserved: self.reserved, sold: self.sold })
    }

    pub fn shift(&mut self, delta: Counters) {
        self.available = self.available.map(|available| available + delta.available);
        self.reserved += delta.reserved;
        self.sold += delta.sold;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewVariant {
    pub id: VariantId,
    pub stock: Option<Stock>,
    pub title: Option<Title>,
    pub price: Option<Money>,
}

impl NewVariant {
    pub fn at(&self, number: usize) -> Variant {
        Variant {
            number,
            id: self.id.clone(),
            first_stock: self.stock,
            available: self.stock.map(Stock::get),
            reserved: 0,
            sold: 0,
            price: self.price,
            title: self.title.clone(),
        }
    }
}

/// So many units of one variant. The serialized form of this type is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VariantUnits {
    pub variant: VariantId,
    pub quantity: Quantity,
}

impl VariantUnits {
    /// Adds up the lines of one variant, so that no rule sees a part of them. Returns their sum too.
    pub fn merge(lines: Vec<Self>) -> Result<(Vec<Self>, Quantity), InvalidField> {
        let invalid = |reason: String| InvalidField::new("lines", reason);
        let too_many_units = |_| invalid(format!("must add up to at most {INTEGER_MAX} units"));
        let mut merged = Vec::<Self>::new();
        let mut sum = None::<Quantity>;
        for line in lines {
            let add =
                |earlier: Quantity| Quantity::try_from(earlier.get() + line.quantity.get()).map_err(too_many_units);
            sum = Some(sum.map_or(Ok(line.quantity), add)?);
            match merged.iter_mut().find(|earlier| earlier.variant == line.variant) {
                Some(earlier) => earlier.quantity = add(earlier.quantity)?,
                None => merged.push(line),
            }
            if merged.len() > VARIANTS_MAX {
                return Err(invalid(format!("must name at most {VARIANTS_MAX} variants")));
            }
        }
        Ok((merged, sum.ok_or_else(|| invalid("must not be empty".into()))?))
    }

    /// Whether two merged lists name the same units, in any order.
    pub fn are_the_same(one: &[Self], other: &[Self]) -> bool {
        one.len() == other.len() && one.iter().all(|line| other.contains(line))
    }
}
