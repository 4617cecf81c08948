//! Holds each ledger entry's deltas against the rows that it names, and sums them up to the counters.

use serde::{Deserialize, Serialize};

use super::{AVAILABLE, Audit};
use crate::domain::Counters;

/// Wide enough that corrupt rows cannot overflow it.
type Units = [i128; 3];

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionFact {
    version: i64,
    /// What the entry says that it did. That fact sorts last among its version's.
    recorded: Option<[i64; 3]>,
    /// What one of its events does, going by the row that it names.
    change: [i64; 3],
}

impl VersionFact {
    pub(super) fn of_entry(version: i64, delta: Counters, adjusted: i64) -> Self {
        Self { version, recorded: Some([delta.available, delta.reserved, delta.sold]), change: [adjusted, 0, 0] }
    }

    pub(super) fn of_step(version: i64, change: [i64; 3]) -> Self {
        Self { version, recorded: None, change }
    }
}

impl Audit<'_> {
    pub fn check_versions(&mut self, sorted: impl Iterator<Item = VersionFact>) {
        let mut units = [self.item.first_stock.get().into(), 0, 0];
        let mut entry_change = Units::default();
        for VersionFact { version, recorded, change } in sorted {
            entry_change = add_units(entry_change, change.map(i128::from));
            let Some(recorded) = recorded else { continue };
            let change = std::mem::take(&mut entry_change);
            if recorded.map(i128::from) != change {
                self.find(format!("ledger version {version} records {recorded:?}, its rows make {change:?}"));
            }
            units = add_units(units, change);
            if units[AVAILABLE] < 0 && change[AVAILABLE] < 0 {
                self.find(format!("oversold by {} at ledger version {version}", -units[AVAILABLE]));
            }
        }

        let counters = self.item.counters;
        let stored = [("available", counters.available), ("reserved", counters.reserved), ("sold", counters.sold)];
        for ((name, stored), computed) in stored.into_iter().zip(units) {
            // These come first and are never cut off, since they say how much is at stake.
            if i128::from(stored) != computed {
                self.findings.insert(0, format!("{name} is {stored}, but the rows make it {computed}"));
            }
        }
    }
}

fn add_units(one: Units, other: Units) -> Units {
    std::array::from_fn(|index| one[index] + other[index])
}
