//! The buyers of an item whom a lane knows to have an order.

use foldhash::HashSet;

/// Just under a size at which the set would double.
const BUYERS_MAX: usize = 450_000;

pub(super) struct KnownBuyers {
    /// A collision costs one needless lookup.
    hashes: HashSet<u32>,
    /// The item's version as of which `hashes` has them all.
    complete_through: Option<i64>,
}

impl Default for KnownBuyers {
    /// An item has no buyers at version 0.
    fn default() -> Self {
        Self { hashes: HashSet::default(), complete_through: Some(0) }
    }
}

impl KnownBuyers {
    pub fn contains(&self, buyer: u32) -> bool {
        self.hashes.contains(&buyer)
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn complete_through(&self) -> Option<i64> {
        self.complete_through
    }

    /// Returns how many were not known.
    pub fn learn(&mut self, buyers: impl Iterator<Item = u32>) -> usize {
        if self.hashes.len() > BUYERS_MAX {
            self.forget();
        }
        buyers.filter(|buyer| self.hashes.insert(*buyer)).count()
    }

    /// `buyers` placed all the orders of the versions after `after`, through `through`.
    pub fn learn_versions(&mut self, after: i64, through: i64, buyers: impl Iterator<Item = u32>) {
        self.learn(buyers);
        if self.complete_through == Some(after) {
            self.complete_through = Some(through);
        }
    }

    pub fn forget(&mut self) {
        *self = Self { hashes: HashSet::default(), complete_through: None };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_set_is_complete_only_through_versions_that_leave_no_gap() {
        let mut known = KnownBuyers::default();
        known.learn_versions(0, 2, [7, 8].into_iter());
        known.learn_versions(3, 4, [9].into_iter());
        assert_eq!(known.complete_through(), Some(2));
        assert_eq!([7, 9, 10].map(|buyer| known.contains(buyer)), [true, true, false]);
        assert_eq!(known.learn([9, 10].into_iter()), 1);
    }

    #[test]
    fn a_set_that_has_overflowed_is_never_complete_again() {
        let mut known = KnownBuyers::default();
        known.learn_versions(0, 1, 0..=BUYERS_MAX as u32);
        known.learn_versions(1, 2, [u32::MAX].into_iter());
        assert_eq!(known.len(), 1);
        assert_eq!(known.complete_through(), None);
    }
}
