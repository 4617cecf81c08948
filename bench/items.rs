//! The items that a workload sells.

use serde::Serialize;

use crate::wire::TextBuffer;

/// More than any run can sell.
pub const AMPLE_STOCK: u64 = 1_000_000_000;
pub const PRICE: i64 = 4999;
pub const CURRENCY: &str = "USD";

/// `count` items alike, named `PREFIX-0`, `PREFIX-1` and so on. Serializes as hotrow's new item, less the id.
#[derive(Clone, Serialize)]
pub struct ItemSet {
    #[serde(skip)]
    pub prefix: String,
    #[serde(skip)]
    pub count: u32,
    /// Orders with ids up to this one are older than `stock`, and are left out of the reconciliation.
    #[serde(skip)]
    pub last_earlier_order: u64,
    pub stock: u64,
    /// They share the item's stock, and each has as much of its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Size>,
    pub price: i64,
    pub currency: &'static str,
    pub per_buyer_limit: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_seconds: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub public: bool,
}

/// A variant. Sizes are named 0, 1 and so on.
#[derive(Clone, Serialize)]
pub struct Size {
    id: String,
    title: String,
    stock: u64,
}

impl ItemSet {
    pub fn one(prefix: &str, stock: u64) -> Self {
        Self {
            prefix: prefix.to_owned(),
            count: 1,
            last_earlier_order: 0,
            stock,
            variants: vec![],
            price: PRICE,
            currency: CURRENCY,
            per_buyer_limit: 1,
            store: None,
            hold_seconds: None,
            public: false,
        }
    }

    /// One item in the store for hot items.
    pub fn hot(prefix: &str, stock: u64) -> Self {
        Self { store: Some("hot".into()), ..Self::one(prefix, stock) }
    }

    pub fn with_sizes(self, count: u32) -> Self {
        let size = |number| Size { id: format!("{number}"), title: format!("Size {number}"), stock: self.stock };
        Self { variants: (0..count).map(size).collect(), ..self }
    }

    pub fn catalogue(count: u32) -> Self {
        Self { count, ..Self::one("sku", AMPLE_STOCK) }
    }

    pub fn write_id<'a>(&self, index: u32, text: &'a mut TextBuffer) -> &'a mut TextBuffer {
        text.push(&self.prefix).push("-").number(index.into())
    }

    pub fn id(&self, index: u32) -> String {
        self.write_id(index, &mut TextBuffer::default()).to_text()
    }

    pub fn ids(&self) -> impl Iterator<Item = String> {
        (0..self.count).map(|index| self.id(index))
    }

    pub fn index_of(&self, id: &str) -> Option<usize> {
        let index: u32 = id.strip_prefix(&self.prefix)?.strip_prefix('-')?.parse().ok()?;
        (index < self.count).then_some(index as usize)
    }
}
