//! Changing the stock of an item, or of one of its variants.

use std::sync::Arc;

use super::{Decider, Verdict};
use crate::domain::{
    Adjust, Adjustment, Counters, Event, INTEGER_MAX, Invalid, InvalidField, ItemKind, Outcome, Refusal, StockChange,
    Variant, VariantId,
};

impl Decider<'_> {
    pub(super) fn adjust(&mut self, adjust: &Adjust) -> Result<Verdict, Refusal> {
        if let Some(earlier) = self.snapshot.adjustments.iter().find(|earlier| earlier.key == adjust.key) {
            let replay = Verdict::Replayed(Outcome::Adjustment(earlier.clone()));
            return if earlier.answers(adjust) { Ok(replay) } else { Err(Refusal::KeyReused) };
        }
        if adjust.key.as_str().starts_with(Adjustment::OWN_KEY_PREFIX) {
            let reason =
                format!("must not start with `{}`, as hotrow's own adjustments do", Adjustment::OWN_KEY_PREFIX);
            return Err(InvalidField::new("Idempotency-Key", reason).into());
        }

        let variant = adjust.variant.as_ref().map(|id| self.variant(id)).transpose()?;
        let counters = self.own_counters(variant)?;
        let available = counters.available;
        let delta = match adjust.change {
            StockChange::By(delta) => delta.get(),
            StockChange::To { expected, .. } if expected.get() != available => {
                return Err(Refusal::StockChanged { available, expected });
            }
            StockChange::To { set, .. } => set.get() - available,
            StockChange::OnHand(on_hand) if on_hand.get() < counters.reserved => {
                return Err(Refusal::MoreReserved { variant: adjust.variant.clone(), reserved: counters.reserved });
            }
            StockChange::OnHand(on_hand) => on_hand.get() - available - counters.reserved,
        };
        if available + delta < 0 {
            return Err(match adjust.variant.clone() {
                Some(variant) => Refusal::InsufficientVariantStock { variant, available },
                None => Refusal::InsufficientStock { available },
            });
        }
        self.check_room_for(delta, counters)?;

        let adjustment = Arc::new(Adjustment::of(adjust.clone(), delta.try_into()?, self.snapshot.now));
        match variant {
            Some(variant) => {
                self.shift_variant(variant, Counters::available(delta));
                self.batch.variants[variant.number].expected = adjustment.expected;
            }
            None => self.batch.expected = adjustment.expected,
        }
        // A count commutes with the sales that land before it does, but not with another count.
        self.batch.raises_revision = !matches!(adjust.change, StockChange::By(_));
        self.record_adjustment(adjustment.clone(), false);
        self.is_closed = true;
        Ok(Verdict::Written(Outcome::Adjustment(adjustment)))
    }

    fn own_counters(&self, variant: Option<&Variant>) -> Result<Counters, InvalidField> {
        let item = &self.snapshot.item;
        let invalid = |reason| InvalidField::new("variant", reason);
        match variant {
            Some(variant) => variant
                .counters()
                .ok_or_else(|| invalid("has no stock of its own; leave it out to change the capacity")),
            None if item.kind == ItemKind::Variants => {
                Err(invalid("is required, since the item has no stock of its own"))
            }
            None => Ok(item.counters),
        }
    }

    /// `counters` are those that the units are added to.
    pub(super) fn check_room_for(&self, units: i64, counters: Counters) -> Result<(), Invalid> {
        let item = &self.snapshot.item;
        let largest = if item.kind == ItemKind::Variants { item.counters } else { counters };
        if largest.total() + units > INTEGER_MAX {
            return Err(Invalid(format!("the item's units, sold ones included, would exceed {INTEGER_MAX}")));
        }
        Ok(())
    }

    /// One that no client has sent. `name` must be new for the item.
    pub(super) fn own_adjustment(&self, name: &str, variant: Option<&VariantId>, delta: i64) -> Arc<Adjustment> {
        Arc::new(Adjustment {
            key: format!("{}{name}", Adjustment::OWN_KEY_PREFIX).parse().expect("hotrow's names are short and plain"),
            delta: delta.try_into().expect("a quantity or a stock is a valid delta"),
            expected: None,
            reason: None,
            created_at: self.snapshot.now,
            variant: variant.cloned(),
            on_hand: None,
        })
    }

    /// Adds its row and its event, and shifts the item's counters if it counts there. The caller shifts the variant's.
    pub(super) fn record_adjustment(&mut self, adjustment: Arc<Adjustment>, is_write_off: bool) {
        let Adjustment { key, delta, variant, .. } = Adjustment::clone(&adjustment);
        if variant.is_none() || self.snapshot.item.kind == ItemKind::Variants {
            self.batch.delta.available += delta.get();
        }
        self.batch.events.push(Event::Adjusted { key, delta, variant, is_write_off });
        self.batch.adjustments.push(adjustment);
    }
}
