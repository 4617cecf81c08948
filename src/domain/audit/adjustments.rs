//! Pairs each adjustment's row with its event in the ledger.

use serde::{Deserialize, Serialize};

use super::Audit;
use crate::domain::{Adjustment, Delta, Key, VariantId};

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AdjustmentFact {
    key: Key,
    source: Source,
    delta: i64,
    variant: Option<VariantId>,
}

/// The row sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Source {
    Row,
    SettledEvent,
    UnsettledEvent,
}

impl AdjustmentFact {
    pub(super) fn of_row(Adjustment { key, delta, variant, .. }: Adjustment) -> Self {
        Self { key, source: Source::Row, delta: delta.get(), variant }
    }

    pub(super) fn of_event(key: Key, delta: Delta, variant: Option<VariantId>, is_settled: bool) -> Self {
        let source = if is_settled { Source::SettledEvent } else { Source::UnsettledEvent };
        Self { key, source, delta: delta.get(), variant }
    }
}

impl Audit<'_> {
    pub fn check_adjustments(&mut self, sorted: impl Iterator<Item = AdjustmentFact>) {
        let mut facts = sorted.peekable();
        while let Some(fact) = facts.next() {
            let key = fact.key.as_str();
            let wrong_event = match fact.source {
                Source::Row => match facts.next_if(|event| event.key == fact.key) {
                    Some(event) => (event.delta != fact.delta || event.variant != fact.variant).then_some(event.delta),
                    None => {
                        self.find(format!("adjustment {key:?} is not in the ledger"));
                        None
                    }
                },
                Source::SettledEvent => Some(fact.delta),
                Source::UnsettledEvent => None,
            };
            if let Some(delta) = wrong_event {
                self.find(format!("adjustment {key:?} of {delta} is missing or differs"));
            }
        }
    }
}
