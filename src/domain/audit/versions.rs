//! Holds each ledger entry's deltas against the rows that it names, and sums them up to the counters.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{AVAILABLE, Audit};
use crate::domain::{Counters, Stock, Variant};

/// Wide enough that corrupt rows cannot overflow it.
type Units = [i128; 3];

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionFact {
    version: i64,
    /// What the entry says that it did. That fact sorts last among its version's.
    recorded: Option<[i64; 3]>,
    /// The number of the variant whose counters change, or `None` for the item's.
    variant: Option<usize>,
    /// What one of its events does, going by the row that it names.
    change: [i64; 3],
}

impl VersionFact {
    pub(super) fn of_entry(version: i64, delta: Counters) -> Self {
        Self { version, recorded: Some([delta.available, delta.reserved, delta.sold]), variant: None, change: [0; 3] }
    }

    pub(super) fn of_change(version: i64, variant: Option<usize>, change: [i64; 3]) -> Self {
        Self { version, recorded: None, variant, change }
    }
}

impl Audit<'_> {
    pub fn check_versions(&mut self, sorted: impl Iterator<Item = VersionFact>) {
        let variants = self.item.variants.clone();
        let first_units = |stock: Option<Stock>| [stock.map_or(0, Stock::get).into(), 0, 0];
        let mut units = first_units(Some(self.item.first_stock));
        let mut variant_units: Vec<_> = variants.iter().map(|variant| first_units(variant.first_stock)).collect();
        let mut entry_change = Units::default();
        // Those that the entry has taken units from.
        let mut lowered_variants = BTreeSet::new();
        for VersionFact { version, recorded, variant, change } in sorted {
            if let Some(number) = variant {
                variant_units[number] = add_units(variant_units[number], change.map(i128::from));
                if change[AVAILABLE] < 0 && variants[number].first_stock.is_some() {
                    lowered_variants.insert(number);
                }
                continue;
            }
            entry_change = add_units(entry_change, change.map(i128::from));
            let Some(recorded) = recorded else { continue };
            let change = std::mem::take(&mut entry_change);
            if recorded.map(i128::from) != change {
                self.find(format!("ledger version {version} records {recorded:?}, its rows make {change:?}"));
            }
            units = add_units(units, change);
            if change[AVAILABLE] < 0 {
                self.check_not_oversold("", units, version);
            }
            for number in std::mem::take(&mut lowered_variants) {
                if variant_units[number][AVAILABLE] < 0 {
                    self.check_not_oversold(&label(&variants[number]), variant_units[number], version);
                }
            }
        }

        for (variant, mut units) in variants.iter().zip(variant_units) {
            if variant.first_stock.is_none() {
                units[AVAILABLE] = 0;
            }
            let stored =
                Counters { available: variant.available.unwrap_or(0), reserved: variant.reserved, sold: variant.sold };
            self.check_counters(&label(variant), stored, units);
        }
        self.check_counters("", self.item.counters, units);
    }

    fn check_not_oversold(&mut self, label: &str, units: Units, version: i64) {
        if units[AVAILABLE] < 0 {
            self.find(format!("{label}oversold by {} at ledger version {version}", -units[AVAILABLE]));
        }
    }

    fn check_counters(&mut self, label: &str, counters: Counters, units: Units) {
        let stored = [("available", counters.available), ("reserved", counters.reserved), ("sold", counters.sold)];
        for ((name, stored), computed) in stored.into_iter().zip(units) {
            // These come first and are never cut off, since they say how much is at stake.
            if i128::from(stored) != computed {
                self.findings.insert(0, format!("{label}{name} is {stored}, but the rows make it {computed}"));
            }
        }
    }
}

fn label(variant: &Variant) -> String {
    format!("variant {:?}: ", variant.id.as_str())
}

fn add_units(one: Units, other: Units) -> Units {
    std::array::from_fn(|index| one[index] + other[index])
}
