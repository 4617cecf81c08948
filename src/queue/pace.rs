//! Holds a lane to the writes per second that a move has asked for.

use std::time::Duration;

use super::lane::BATCH_MAX;

/// A paced lane commits about this often, so that it slows down without stopping.
const ROUNDS_PER_SECOND: usize = 50;

/// Expiries and confirms are never held back, so a round can write far more than its share. Purchases make up for that.
#[derive(Default)]
pub(super) struct PaceKeeper {
    writes_owed: usize,
}

pub(super) struct NextRound {
    /// From the start of the last round.
    pub not_before: Duration,
    pub purchase_limit: usize,
}

impl PaceKeeper {
    pub fn after_round(&mut self, writes: usize, writes_per_second: usize) -> NextRound {
        let writes_per_second = writes_per_second.max(ROUNDS_PER_SECOND);
        let share = BATCH_MAX.min(writes_per_second / ROUNDS_PER_SECOND);
        // No pause is longer than two rounds.
        let paid = (self.writes_owed + writes).min(2 * share);
        // At most a second's worth, or one large batch would stop the sale.
        self.writes_owed = (self.writes_owed + writes - paid).min(writes_per_second);
        NextRound {
            not_before: Duration::from_secs_f64(paid as f64 / writes_per_second as f64),
            purchase_limit: if self.writes_owed > 0 { share.div_ceil(4) } else { share },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn purchases_and_their_expiries_together_keep_the_pace_with_no_long_pause() {
        let mut keeper = PaceKeeper::default();
        let mut elapsed = Duration::ZERO;
        let mut purchase_limit = 1;
        let mut holds = 0;
        let mut all_writes = 0;
        for round in 0..5000 {
            // Now and then a sweep finds all the holds so far.
            let is_expiry = round % 15 == 0;
            let writes = if is_expiry { holds } else { purchase_limit };
            holds = if is_expiry { 0 } else { holds + writes };
            let next = keeper.after_round(writes, 2000);
            assert!(next.not_before <= Duration::from_millis(40));
            elapsed += next.not_before;
            purchase_limit = next.purchase_limit;
            all_writes += writes;
        }
        let rate = all_writes as f64 / elapsed.as_secs_f64();
        assert!((1950.0..2050.0).contains(&rate), "{rate}");
    }
}
