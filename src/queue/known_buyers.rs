//! The buyers of an item whom a lane has lately seen with an order.
//!
//! A second click comes soon after the first, so the recent buyers are the ones worth a lookup.
//! Nothing rests on the set being complete.

use foldhash::HashSet;

/// Just under a size at which a set would double.
const GENERATION_MAX: usize = 28_000;

/// Hashes, in two generations. A collision costs one needless lookup.
#[derive(Default)]
pub(super) struct KnownBuyers {
    newer: HashSet<u32>,
    older: HashSet<u32>,
}

impl KnownBuyers {
    pub fn contains(&self, buyer: u32) -> bool {
        self.newer.contains(&buyer) || self.older.contains(&buyer)
    }

    pub fn len(&self) -> usize {
        self.newer.len() + self.older.len()
    }

    pub fn learn(&mut self, buyer: u32) {
        if self.newer.len() >= GENERATION_MAX {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(buyer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_set_stays_bounded_and_keeps_the_recent_and_the_regular() {
        const REGULAR: u32 = u32::MAX;
        let last = 10 * GENERATION_MAX as u32;
        let mut known = KnownBuyers::default();
        known.learn(REGULAR);
        for buyer in 0..=last {
            known.learn(buyer);
            assert!(known.contains(REGULAR) && known.len() <= 2 * GENERATION_MAX);
            if buyer % 1000 == 0 {
                known.learn(REGULAR);
            }
        }
        assert!((last - 20_000..=last).all(|buyer| known.contains(buyer)));
        assert!(!known.contains(0));
    }
}
