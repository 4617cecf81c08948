//! Once a second, measures this instance and tells `normal`. A report also renews the lease on order ids.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};

use super::IdLease;
use crate::metrics::{Metrics, Traffic};
use crate::queue::Queue;
use crate::store::{InstanceReport, REPORT_EVERY, Result, Stores};

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// The most items that an instance reports.
pub const HOTTEST_MAX: usize = 32;

pub struct Reporter {
    stores: Arc<Stores>,
    queue: Arc<Queue>,
    metrics: Arc<Metrics>,
    lease: IdLease,
    latest: watch::Sender<InstanceReport>,
}

impl Reporter {
    /// Files the first report, which gives the queue its order ids.
    pub async fn start(
        listen: String,
        stores: Arc<Stores>,
        queue: Arc<Queue>,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>> {
        let names = stores.all().iter().map(|store| store.name().clone()).collect();
        let first = InstanceReport { listen, stores: names, ..InstanceReport::default() };
        let lease = IdLease::new(queue.order_ids().clone());
        lease.renew(stores.normal(), &first).await?;
        Ok(Arc::new(Self { stores, queue, metrics, lease, latest: watch::Sender::new(first) }))
    }

    /// This instance's last sample, whether or not it has reached `normal`.
    pub fn latest(&self) -> InstanceReport {
        self.latest.borrow().clone()
    }

    /// Hands back the lease on order ids. For the end of the process.
    pub async fn sign_off(&self) -> Result<()> {
        self.lease.release(self.stores.normal()).await
    }

    /// Sampling goes on while `normal` keeps a report waiting.
    pub(super) async fn run(self: Arc<Self>) {
        tokio::join!(self.take_samples(), self.send_samples());
    }

    async fn take_samples(&self) {
        let mut ticks = tokio::time::interval(SAMPLE_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.reset();
        loop {
            let started = Instant::now();
            ticks.tick().await;
            self.sample(started.elapsed());
        }
    }

    fn sample(&self, elapsed: Duration) {
        let mut hottest = self.queue.sample(elapsed);
        hottest.sort_unstable_by(|a, b| b.requests_per_second.total_cmp(&a.requests_per_second));
        hottest.truncate(HOTTEST_MAX);
        let down = self.stores.all().iter().filter(|store| !store.is_up());
        self.latest.send_modify(|report| {
            report.hottest = hottest;
            report.stores_down = down.map(|store| store.name().clone()).collect();
            report.traffic = self.metrics.sample(elapsed);
        });
    }

    /// An idle instance reports only as often as it must, to be counted as running.
    async fn send_samples(&self) {
        let mut samples = self.latest.subscribe();
        let mut reported_at = Instant::now();
        let mut had_news = false;
        while samples.changed().await.is_ok() {
            let report = samples.borrow_and_update().clone();
            let is_idle = report.hottest.is_empty() && report.traffic == Traffic::default();
            let has_news = !is_idle || !report.stores_down.is_empty();
            let is_due = reported_at.elapsed() + SAMPLE_EVERY > REPORT_EVERY;
            if has_news || had_news || is_due {
                if let Err(error) = self.lease.renew(self.stores.normal(), &report).await {
                    tracing::debug!(%error, "could not report to `normal`");
                }
                reported_at = Instant::now();
                had_news = has_news;
            }
        }
    }
}
