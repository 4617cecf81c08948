//! Changes of stock that are no sale.

use super::{Delta, Key, Note, Stock, Timestamp, VariantId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adjust {
    pub key: Key,
    /// `None` for the item's own stock.
    pub variant: Option<VariantId>,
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
    /// What the warehouse counts: the available and the reserved units together.
    OnHand(Stock),
}

/// An adjustment that took effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adjustment {
    pub key: Key,
    pub delta: Delta,
    pub expected: Option<Stock>,
    pub reason: Option<Note>,
    pub created_at: Timestamp,
    pub variant: Option<VariantId>,
    pub on_hand: Option<Stock>,
}

impl Adjustment {
    /// Starts the keys of the adjustments that hotrow makes by itself. No client may use it.
    pub const OWN_KEY_PREFIX: &str = "hotrow/";

    pub fn of(Adjust { key, variant, change, reason }: Adjust, delta: Delta, created_at: Timestamp) -> Self {
        let (expected, on_hand) = match change {
            StockChange::By(_) => (None, None),
            StockChange::To { expected, .. } => (Some(expected), None),
            StockChange::OnHand(on_hand) => (None, Some(on_hand)),
        };
        Self { key, delta, expected, reason, created_at, variant, on_hand }
    }

    /// Whether this request would have made it.
    pub fn answers(&self, request: &Adjust) -> bool {
        let has_its_delta = match request.change {
            StockChange::By(delta) => delta == self.delta,
            StockChange::To { set, expected } => set.get() - expected.get() == self.delta.get(),
            StockChange::OnHand(_) => true,
        };
        has_its_delta && *self == Self::of(request.clone(), self.delta, self.created_at)
    }
}
