//! Once a second: frees idle lanes, measures the busy ones, and reports to `normal`.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior};

use super::Queue;
use crate::domain::ItemId;
use crate::metrics::Traffic;
use crate::store::{Heat, Instance, Report, Result, StoreError};

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// The most items that an instance reports.
pub const HOTTEST_MAX: usize = 32;
/// Over all lanes. Each costs about ten bytes.
const REMEMBERED_BUYERS_MAX: usize = 2_000_000;

impl Queue {
    /// Leases order ids, or renews the lease, and tells the deployment about this instance.
    pub async fn report(&self, listen: &str, hottest: Vec<Heat>) -> Result<()> {
        self.ids.renew(self.stores.normal(), &self.describe(listen, hottest)).await
    }

    /// This instance's last sample, whether or not it has reached `normal`.
    pub fn latest_report(&self) -> Report {
        self.latest_report.borrow().clone()
    }

    fn describe(&self, listen: &str, hottest: Vec<Heat>) -> Report {
        let stores = self.stores.all().iter().map(|store| store.name().clone()).collect();
        Report { listen: listen.into(), stores, hottest, ..Report::default() }
    }

    /// Hands back the lease on order ids. For the end of the process.
    pub async fn sign_off(&self) -> Result<()> {
        self.ids.release(self.stores.normal()).await
    }

    /// Runs until dropped. Sampling goes on while `normal` keeps a report waiting.
    pub async fn keep_up(self: Arc<Self>, listen: String) {
        let mut samples = self.latest_report.subscribe();
        let sampling = async {
            let (mut ticks, mut last) = (tokio::time::interval(SAMPLE_EVERY), Instant::now());
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            ticks.reset();
            loop {
                ticks.tick().await;
                let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
                let down = self.stores.all().iter().filter(|store| !store.is_healthy());
                self.latest_report.send_replace(Report {
                    stores_down: down.map(|store| store.name().clone()).collect(),
                    traffic: self.metrics.sample(elapsed),
                    ..self.describe(&listen, self.sample(elapsed))
                });
            }
        };
        let reporting = async {
            let (mut reported_at, mut was_busy) = (Instant::now(), false);
            while samples.changed().await.is_ok() {
                let report = samples.borrow_and_update().clone();
                let is_busy = !report.hottest.is_empty()
                    || !report.stores_down.is_empty()
                    || report.traffic != Traffic::default();
                if is_busy || was_busy || reported_at.elapsed() + SAMPLE_EVERY > Instance::REPORT_EVERY {
                    if let Err(error) = self.ids.renew(self.stores.normal(), &report).await {
                        tracing::debug!(%error, "could not report to `normal`");
                    }
                    (reported_at, was_busy) = (Instant::now(), is_busy);
                }
            }
        };
        tokio::select! { () = sampling => {}, () = reporting => {} }
    }

    fn sample(&self, elapsed: Duration) -> Vec<Heat> {
        let (mut hottest, mut depth_max, mut remembered) = (vec![], 0, 0);
        let mut lanes = self.lanes.write();
        lanes.retain(|item, lane| {
            let ((usage, lane_depth), mut memory) = (lane.sample(), lane.memory.lock());
            depth_max = depth_max.max(lane_depth);
            if remembered + memory.buyer_count() > REMEMBERED_BUYERS_MAX {
                memory.forget_buyers();
            }
            remembered += memory.buyer_count();
            hottest.extend(memory.store().filter(|_| usage.requests > 0 || lane_depth > 0).map(|store| Heat {
                item: item.clone(),
                store: store.name().clone(),
                requests_per_second: usage.requests as f64 / elapsed.as_secs_f64(),
                lane_depth,
                batch_size: usage.writes as f64 / usage.commits.max(1) as f64,
            }));
            usage.requests > 0 || Arc::strong_count(lane) > 1
        });
        let count = lanes.len();
        lanes.shrink_to(count * 2);
        drop(lanes);

        self.metrics.lanes.set(count as i64);
        self.metrics.lane_depth_max.set(depth_max as i64);
        self.metrics.queued.set(self.rooms.iter().map(|room| room.taken() as i64).sum());
        hottest.sort_unstable_by(|a, b| b.requests_per_second.total_cmp(&a.requests_per_second));
        hottest.truncate(HOTTEST_MAX);
        hottest
    }

    /// At most ten lines a second, however many lanes an outage hits. The metrics count them all.
    pub fn log_failure(&self, item: Option<&ItemId>, error: &StoreError) {
        let mut quiet_until = self.log_quiet_until.lock();
        if Instant::now() >= *quiet_until {
            *quiet_until = Instant::now() + Duration::from_millis(100);
            tracing::warn!(item = item.map(ItemId::as_str), %error, "a store failed a request");
        }
    }
}
