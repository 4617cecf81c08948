//! Measures the busy lanes, and frees the idle ones.

use std::sync::Arc;
use std::time::Duration;

use super::Queue;
use super::known_buyers::KnownBuyers;
use crate::store::Heat;

/// Over all lanes. Each costs about ten bytes.
const KNOWN_BUYERS_MAX: usize = 2_000_000;

impl Queue {
    /// The items that have had requests since the last call, which was `elapsed` ago. One caller at a time.
    pub fn sample(&self, elapsed: Duration) -> Vec<Heat> {
        let mut busy = vec![];
        let mut depth_max = 0;
        let mut known_buyers = 0;
        let mut lanes = self.lanes.write();
        lanes.retain(|item, lane| {
            let (usage, lane_depth) = lane.sample();
            depth_max = depth_max.max(lane_depth);

            let mut cache = lane.cache.lock();
            if known_buyers + cache.buyers.len() > KNOWN_BUYERS_MAX {
                cache.buyers = KnownBuyers::default();
            }
            known_buyers += cache.buyers.len();

            if let Some(store) = cache.store()
                && (usage.requests > 0 || lane_depth > 0)
            {
                busy.push(Heat {
                    item: item.clone(),
                    store: store.name().clone(),
                    requests_per_second: usage.requests as f64 / elapsed.as_secs_f64(),
                    lane_depth,
                    batch_size: usage.writes as f64 / usage.commits.max(1) as f64,
                });
            }
            let has_worker = Arc::strong_count(lane) > 1;
            usage.requests > 0 || has_worker
        });
        let count = lanes.len();
        lanes.shrink_to(count * 2);
        drop(lanes);

        self.metrics.lanes.set(count as i64);
        self.metrics.lane_depth_max.set(depth_max as i64);
        self.metrics.queued.set(self.capacities.iter().map(|capacity| capacity.used() as i64).sum());
        busy
    }
}
