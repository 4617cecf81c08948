//! An item: its identity and its counters. Its rules and details are in `rules`.

use std::ops::{Add, Sub};

use strum::{EnumString, IntoStaticStr};

use super::{
    Buyer, Details, INTEGER_MAX, InvalidField, ItemId, Money, NewVariant, Placement, Refusal, Role, Rules, Stock,
    StoreName, VARIANTS_MAX, Variant, VariantId,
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
    /// Counts the writes that no batch may be decided across: changes to the rules, the details and the
    /// variants, and adjustments that set a count.
    pub rules_revision: i64,
    pub placement: Placement,
    pub kind: ItemKind,
    /// In the order of their numbers.
    pub variants: Vec<Variant>,
}

/// What an item's own counters mean. It never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ItemKind {
    Plain,
    /// Each variant has stock of its own, and the item's counters are their sums.
    Variants,
    /// The item's stock is a capacity that its variants share. Some may have stock of their own too.
    Shared,
}

impl Item {
    pub fn variant(&self, id: &VariantId) -> Option<&Variant> {
        self.variants.iter().find(|variant| variant.id == *id)
    }

    pub fn price_of(&self, variant: &Variant) -> Option<Money> {
        variant.price.or(self.rules.price)
    }

    /// What is left of the item's own stock or capacity, if it has one.
    pub fn own_available(&self) -> Option<i64> {
        (self.kind != ItemKind::Variants).then_some(self.counters.available)
    }

    /// What could be bought now, of all variants together.
    pub fn available(&self) -> i64 {
        if self.kind != ItemKind::Shared {
            return self.counters.available;
        }
        let of_variants: i64 = self.variants.iter().map(|variant| self.available_of(variant)).sum();
        of_variants.min(self.counters.available)
    }

    /// What could be bought now of one variant.
    pub fn available_of(&self, variant: &Variant) -> i64 {
        variant.available.unwrap_or(i64::MAX).min(self.counters.available)
    }

    /// To a buyer with a token, an item that is not public does not exist. `None` is the shop.
    pub fn check_visible_to(&self, buyer: Option<&Buyer>) -> Result<(), Refusal> {
        if buyer.is_some() && !self.rules.public {
            return Err(Refusal::NoSuchItem);
        }
        Ok(())
    }

    pub fn check_deletable(&self, with_orders: bool) -> Result<(), Refusal> {
        let Counters { reserved, sold, .. } = self.counters;
        if reserved > 0 {
            return Err(Refusal::ItemHasHolds { reserved });
        }
        if sold > 0 && !with_orders {
            return Err(Refusal::ItemHasSales { sold });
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
    /// With variants, the capacity that they share, if any.
    pub stock: Option<Stock>,
    pub variants: Vec<NewVariant>,
    pub rules: Rules,
    pub details: Details,
    /// The store that is to own it, if not `normal`.
    pub store: Option<StoreName>,
}

impl NewItem {
    /// Whether its fields fit together.
    pub fn check(&self) -> Result<(), InvalidField> {
        self.check_variants()?;
        self.kind_and_stock()?;
        self.rules.check()
    }

    /// The item before its first write.
    pub fn to_item(&self, number: ItemNumber, placement: Placement) -> Result<Item, InvalidField> {
        self.check()?;
        let (kind, first_stock) = self.kind_and_stock()?;
        Ok(Item {
            id: self.id.clone(),
            number,
            first_stock,
            counters: Counters::available(first_stock.get()),
            version: 0,
            rules: self.rules.clone(),
            rules_revision: 0,
            placement,
            kind,
            variants: self.variants.iter().enumerate().map(|(number, variant)| variant.at(number)).collect(),
        })
    }

    fn kind_and_stock(&self) -> Result<(ItemKind, Stock), InvalidField> {
        Ok(match self.stock {
            Some(stock) if self.variants.is_empty() => (ItemKind::Plain, stock),
            Some(capacity) => (ItemKind::Shared, capacity),
            None => (ItemKind::Variants, self.stock_of_variants()?),
        })
    }

    fn check_variants(&self) -> Result<(), InvalidField> {
        if self.variants.len() > VARIANTS_MAX {
            let reason = format!("must be at most {VARIANTS_MAX}, not {}", self.variants.len());
            return Err(InvalidField::new("variants", reason));
        }
        for (position, variant) in self.variants.iter().enumerate() {
            if self.variants[..position].iter().any(|earlier| earlier.id == variant.id) {
                return Err(InvalidField::new("variants", format!("two have the id {:?}", variant.id.as_str())));
            }
        }
        Ok(())
    }

    fn stock_of_variants(&self) -> Result<Stock, InvalidField> {
        if self.variants.is_empty() {
            return Err(InvalidField::new("stock", "is required, unless the item has `variants`"));
        }
        let mut sum = 0;
        for NewVariant { id, stock, .. } in &self.variants {
            let reason = || format!("{:?} needs a `stock`, since the item has none for it to share", id.as_str());
            sum += stock.ok_or_else(|| InvalidField::new("variants", reason()))?.get();
        }
        sum.try_into()
            .map_err(|_| InvalidField::new("variants", format!("must have at most {INTEGER_MAX} units in all")))
    }
}
