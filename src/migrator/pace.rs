//! Slows a sale that writes nearly as fast as the copy can follow, so that a move always ends.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Result, at};
use crate::domain::{Entry, Item, ItemId, Snapshot};
use crate::store::{Store, Stores};

/// Well inside the lease, which is what keeps a pace in force.
const HEARTBEAT_EVERY: Duration = Duration::from_millis(250);
/// The sale's events are estimated from this many of the newest ledger entries.
const ENTRIES_SAMPLED: i64 = 16;
/// A sale that writes more than this share of the copy's rate is slowed.
const SHARE_TOLERATED: f64 = 0.7;
/// The share of the copy's rate that a slowed sale may write.
const SHARE_GRANTED: f64 = 0.5;
/// Small pages say more about round trips than about how fast the copy can go.
const MEASURED_PAGE_EVENTS_MIN: usize = 1000;

pub(super) struct Pacer {
    stores: Arc<Stores>,
    last_heartbeat: Option<Heartbeat>,
    /// Events a second, smoothed.
    copy_rate: Option<f64>,
    sale_rate: f64,
    /// The events a second that the sale is held to, over all instances. `None` until it is slowed.
    pace: Option<f64>,
    pace_per_instance: Option<i64>,
}

#[derive(Clone, Copy)]
struct Heartbeat {
    sent_at: Instant,
    source_version: i64,
}

impl Pacer {
    pub fn new(stores: Arc<Stores>) -> Self {
        Self { stores, last_heartbeat: None, copy_rate: None, sale_rate: 0.0, pace: None, pace_per_instance: None }
    }

    pub fn pace(&self) -> Option<u64> {
        self.pace.map(|pace| pace as u64)
    }

    pub fn sale_rate(&self) -> f64 {
        self.sale_rate
    }

    pub fn note_copied(&mut self, events: usize, took: Duration) {
        if events < MEASURED_PAGE_EVENTS_MIN {
            return;
        }
        let rate = events as f64 / took.as_secs_f64();
        self.copy_rate = match self.copy_rate {
            Some(earlier) => Some(0.8 * earlier + 0.2 * rate),
            None => Some(rate),
        };
    }

    /// A heartbeat renews the lease and sets the pace. Returns about how many events the sale has added since the last.
    pub async fn heartbeat_if_due(&mut self, source: &Store, original: &Snapshot) -> Result<u64> {
        if self.last_heartbeat.is_some_and(|last| last.sent_at.elapsed() < HEARTBEAT_EVERY) {
            return Ok(0);
        }
        let item = &original.item;
        let current = Heartbeat { sent_at: Instant::now(), source_version: item.version };
        let previous = self.last_heartbeat.unwrap_or(current);
        self.last_heartbeat = Some(current);

        let added = estimate_events_since(source, item, previous.source_version).await?;
        let seconds = previous.sent_at.elapsed().max(HEARTBEAT_EVERY).as_secs_f64();
        self.sale_rate = 0.5 * self.sale_rate + 0.5 * added / seconds;

        self.pace = self.next_pace();
        if let Some(pace) = self.pace {
            let instances = self.instances_selling(&item.id).await.max(1);
            self.pace_per_instance = Some(pace as i64 / instances as i64);
        }
        let heartbeat = item.placement.heartbeat(original.now, self.pace_per_instance);
        source.placements().apply(item.number, &heartbeat).await.map_err(at(source))?;
        Ok(added as u64)
    }

    /// A sale that has been slowed stays so, since its rate no longer shows the demand.
    fn next_pace(&self) -> Option<f64> {
        let copy_rate = self.copy_rate?;
        let must_slow = self.pace.is_some() || self.sale_rate > SHARE_TOLERATED * copy_rate;
        if must_slow { Some(SHARE_GRANTED * copy_rate) } else { None }
    }

    /// 0 while `normal` is down. The sale then gets more than its share, and the move takes longer.
    async fn instances_selling(&self, item: &ItemId) -> usize {
        let reports = self.stores.normal().registry().reports().await.unwrap_or_default();
        reports.iter().filter(|(report, _)| report.hottest.iter().any(|heat| heat.item == *item)).count()
    }

    /// Repeats the last heartbeat until dropped, for a step that outlasts the lease.
    pub fn keep_alive<'a>(
        &self,
        source: &'a Store,
        original: &'a Snapshot,
    ) -> impl Future<Output = Infallible> + use<'a> {
        let started = Instant::now();
        let pace = self.pace_per_instance;
        async move {
            loop {
                tokio::time::sleep(HEARTBEAT_EVERY * 2).await;
                let heartbeat = original.item.placement.heartbeat(original.now + started.elapsed(), pace);
                drop(source.placements().apply(original.item.number, &heartbeat).await);
            }
        }
    }
}

async fn estimate_events_since(source: &Store, item: &Item, version: i64) -> Result<f64> {
    let sample_after = version.max(item.version - ENTRIES_SAMPLED);
    let sample = source.ledger().range(item.number, sample_after, item.version).await.map_err(at(source))?;
    let sampled_events: usize = sample.iter().map(Entry::event_count).sum();
    let events_per_entry = sampled_events as f64 / sample.len().max(1) as f64;
    let entries = (item.version - version).max(0);
    Ok(events_per_entry * entries as f64)
}
