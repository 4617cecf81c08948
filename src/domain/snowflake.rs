//! Time-ordered 64-bit ids: 41 bits of milliseconds, 10 of worker, 12 of sequence.
//!
//! A worker number is leased for a span of id time, and spans of one number never overlap. So ids
//! are unique whatever the clocks do: a clock that steps back only makes them count on.

use super::Timestamp;

pub const WORKERS: i64 = 1 << 10;
pub const IDS_PER_MILLISECOND: i64 = 1 << 12;
/// 2026-01-01T00:00:00Z.
const EPOCH_MILLISECONDS: i64 = 1_767_225_600_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snowflakes {
    worker: i64,
    millisecond: i64,
    sequence: i64,
    /// The end of the lease, exclusive.
    pub until: Timestamp,
}

impl Snowflakes {
    pub fn new(worker: i64, from: Timestamp, until: Timestamp) -> Self {
        assert!((0..WORKERS).contains(&worker));
        Self { worker, millisecond: millisecond_of(from).max(1), sequence: 0, until }
    }

    pub fn worker(&self) -> i64 {
        self.worker
    }

    /// A lease of this worker number that starts here repeats no id given out so far.
    pub fn used_until(&self) -> Timestamp {
        Timestamp((EPOCH_MILLISECONDS + self.millisecond + 1) * 1000)
    }

    /// The first of `count` consecutive ids, or `None` once the lease has run out.
    pub fn take(&mut self, count: usize, now: Timestamp) -> Option<i64> {
        let count = count as i64;
        assert!(count <= IDS_PER_MILLISECOND);
        let mut millisecond = self.millisecond;
        let mut sequence = self.sequence;
        if millisecond_of(now) > millisecond {
            millisecond = millisecond_of(now);
            sequence = 0;
        }
        if sequence + count > IDS_PER_MILLISECOND {
            millisecond += 1;
            sequence = 0;
        }
        if millisecond >= millisecond_of(self.until) {
            return None;
        }
        self.millisecond = millisecond;
        self.sequence = sequence + count;
        Some((millisecond * WORKERS + self.worker) * IDS_PER_MILLISECOND + sequence)
    }
}

fn millisecond_of(time: Timestamp) -> i64 {
    time.0.div_euclid(1000) - EPOCH_MILLISECONDS
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millisecond: i64) -> Timestamp {
        Timestamp((EPOCH_MILLISECONDS + millisecond) * 1000)
    }

    #[test]
    fn ids_grow_whatever_the_clock_does() {
        let mut ids = Snowflakes::new(7, at(1000), at(9000));
        let mut next_free = 0;
        for (count, now) in [(1, 2000), (4096, 2000), (4000, 2000), (100, 50), (1, -5), (1, 8000), (1, 2000)] {
            let first = ids.take(count, at(now)).unwrap();
            assert!(first >= next_free);
            next_free = first + count as i64;
            assert_eq!([first, next_free - 1].map(|id| (id >> 12) % WORKERS), [7, 7]);
        }
    }

    #[test]
    fn a_lease_is_never_outrun_and_its_successor_repeats_nothing() {
        let mut ids = Snowflakes::new(0, at(10), at(12));
        let last = ids.take(4096, at(11)).unwrap() + 4095;
        assert_eq!(ids.take(1, at(11)), None);
        assert!(Snowflakes::new(0, ids.used_until(), at(99)).take(1, at(3)).unwrap() > last);
    }
}
