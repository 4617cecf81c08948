//! The documented rules that several checks need, in terms of the auditor's records.

use crate::domain::{Caller, Change, Patch, Purchase, StockChange};
use crate::queue::simulation::auditor::{AdjustmentRecord, OrderRecord, RuleRecord};

impl RuleRecord {
    pub(super) fn patched(mut self, patch: &Patch) -> Self {
        if let Some(price) = patch.price {
            self.price = price.map(|price| price.get());
        }
        if let Some(limit) = patch.per_buyer_limit {
            self.limit = limit.map(|limit| limit.get());
        }
        if let Some(hold) = patch.hold_seconds {
            self.hold_seconds = hold.map(|hold| hold.get());
        }
        self.starts_at = patch.starts_at.unwrap_or(self.starts_at);
        self.ends_at = patch.ends_at.unwrap_or(self.ends_at);
        self.public = patch.public.unwrap_or(self.public);
        self.challenge = patch.challenge.unwrap_or(self.challenge);
        self
    }

    pub(super) fn are_valid(&self) -> bool {
        let has_empty_window = matches!((self.starts_at, self.ends_at), (Some(start), Some(end)) if end <= start);
        let is_fit_for_the_public = self.limit.is_some() && self.hold_seconds.is_some();
        if self.public && !is_fit_for_the_public {
            return false;
        }
        !has_empty_window
    }

    pub(super) fn hide_item_from(&self, purchase: &Purchase) -> bool {
        purchase.caller != Caller::Shop && !self.public
    }

    pub(super) fn demand_challenge_of(&self, purchase: &Purchase) -> bool {
        self.challenge && purchase.caller == Caller::Buyer { passed_challenge: false }
    }

    /// A buyer reaches only their own orders, and only on a public item.
    pub(super) fn let_reach(&self, change: &Change, order: &OrderRecord) -> bool {
        match &change.by {
            Some(buyer) => self.public && buyer.as_str() == order.buyer,
            None => true,
        }
    }
}

impl AdjustmentRecord {
    pub(super) fn of(change: StockChange) -> Self {
        match change {
            StockChange::By(delta) => Self { delta: delta.get(), expected: None },
            StockChange::To { set, expected } => {
                Self { delta: set.get() - expected.get(), expected: Some(expected.get()) }
            }
        }
    }
}
