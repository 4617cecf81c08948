//! Order ids for the peers. Like hotrow's, they ascend with time, have 19 digits and need no coordination.

use jiff::Timestamp;
use parking_lot::Mutex;

/// An id is microseconds, then a sequence number, then the instance's number.
const SEQUENCE_BITS: u32 = 6;
const INSTANCE_BITS: u32 = 4;

pub struct PeerIds {
    instance: u8,
    /// The last id, without its instance.
    last: Mutex<i64>,
}

impl PeerIds {
    pub fn new(instance: u8) -> Self {
        assert!(instance < 1 << INSTANCE_BITS, "too many instances of a peer");
        Self { instance, last: Mutex::new(0) }
    }

    pub fn next(&self, now: Timestamp) -> i64 {
        let mut last = self.last.lock();
        *last = (now.as_microsecond() << SEQUENCE_BITS).max(*last + 1);
        (*last << INSTANCE_BITS) | i64::from(self.instance)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn two_instances_share_no_id_even_within_one_microsecond() {
        let now = Timestamp::now();
        let instances = [PeerIds::new(0), PeerIds::new(1)];
        let ids: HashSet<i64> = (0..2000).map(|number| instances[number % 2].next(now)).collect();
        assert_eq!(ids.len(), 2000);
    }
}
