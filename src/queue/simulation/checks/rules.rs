//! The documented rules that several checks need, in terms of the auditor's records.

use crate::domain::{Action, Adjust, Caller, Change, Patch, Purchase, RefundScope, StockChange, VariantEdit};
use crate::queue::simulation::auditor::{
    AdjustmentRecord, ItemRecord, OrderRecord, RefundRecord, RuleRecord, lines_of,
};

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
        self.paused = patch.paused.unwrap_or(self.paused);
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
    /// Of a count on hand, all but the delta.
    pub(super) fn is_asked_by(&self, adjust: &Adjust) -> bool {
        let (delta, expected, on_hand) = match adjust.change {
            StockChange::By(delta) => (delta.get(), None, None),
            StockChange::To { set, expected } => (set.get() - expected.get(), Some(expected.get()), None),
            StockChange::OnHand(on_hand) => (self.delta, None, Some(on_hand.get())),
        };
        *self == Self { variant: adjust.variant.as_ref().map(ToString::to_string), delta, expected, on_hand }
    }
}

impl RefundRecord {
    pub(super) fn is_asked_by(&self, action: &Action) -> bool {
        let Action::Refund { scope, restock } = action else { return false };
        let has_its_units = match scope {
            RefundScope::Part(part) => {
                let key = Some(part.key.to_string());
                self.key == key && self.quantity == part.quantity.get() && self.lines == lines_of(&part.lines)
            }
            RefundScope::Rest(_) => self.key.is_none(),
        };
        has_its_units && self.restock == *restock
    }
}

impl ItemRecord {
    /// Whether its variants are as the edit leaves them.
    pub(super) fn shows(&self, edit: &VariantEdit) -> bool {
        let (id, price) = match edit {
            VariantEdit::Add(new) => (&new.id, new.price),
            VariantEdit::Revise { id, price, .. } => (id, price.flatten()),
        };
        self.variants.get(id.as_str()).is_some_and(|variant| variant.price == price.map(|price| price.get()))
    }
}
