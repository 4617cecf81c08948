//! Changing an item's stock or its rules.

use std::sync::Arc;

use super::{Decider, Verdict};
use crate::domain::{Adjust, Adjustment, Counters, Event, INTEGER_MAX, Invalid, Item, Outcome, Patch, Refusal};

impl Decider<'_> {
    pub(super) fn adjust(&mut self, adjust: &Adjust) -> Result<Verdict, Refusal> {
        if let Some(earlier) = self.snapshot.adjustments.iter().find(|earlier| earlier.request.key == adjust.key) {
            let replay = Verdict::Replayed(Outcome::Adjustment(earlier.clone()));
            return if earlier.request == *adjust { Ok(replay) } else { Err(Refusal::KeyReused) };
        }

        let counters = self.snapshot.item.counters;
        let available = counters.available;
        let delta = adjust.change.delta();
        if let Some(expected) = adjust.change.expected().filter(|expected| expected.get() != available) {
            return Err(Refusal::StockChanged { available, expected });
        }
        if available + delta < 0 {
            return Err(Refusal::InsufficientStock { available });
        }
        if counters.total() + delta > INTEGER_MAX {
            return Err(Invalid(format!("the item's units, sold ones included, would exceed {INTEGER_MAX}")).into());
        }

        let adjustment = Arc::new(Adjustment { request: adjust.clone(), created_at: self.snapshot.now });
        self.batch.events.push(Event::Adjusted { key: adjust.key.clone(), delta: delta.try_into()? });
        self.batch.delta = Counters::available(delta);
        self.batch.adjustment = Some(adjustment.clone());
        Ok(Verdict::Written(Outcome::Adjustment(adjustment)))
    }

    pub(super) fn revise(&mut self, patch: &Patch) -> Result<Verdict, Refusal> {
        let item = &self.snapshot.item;
        let (rules, details) = patch.apply(&item.rules, &self.snapshot.details)?;
        let unchanged = rules == item.rules && details == self.snapshot.details;
        let revised = Arc::new((Item { rules, ..item.clone() }, details));
        if unchanged {
            return Ok(Verdict::Replayed(Outcome::Revised(revised)));
        }
        self.batch.events.push(Event::Revised { previous_limit: item.rules.per_buyer_limit });
        self.batch.revised = Some(revised.clone());
        Ok(Verdict::Written(Outcome::Revised(revised)))
    }
}
