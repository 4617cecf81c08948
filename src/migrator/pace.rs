//! Slows a sale that writes nearly as fast as the copy can follow, so that a move always ends.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Result, at};
use crate::domain::{Entry, Snapshot};
use crate::store::{Store, Stores};

/// Well inside the lease, which is what keeps a pace in force.
const HEARTBEAT_EVERY: Duration = Duration::from_millis(250);
/// The newest entries stand for all since the last heartbeat.
const ENTRIES_SAMPLED: i64 = 16;
/// Above this share of the copy's rate the sale is slowed, to the second share.
const SHARE_TOLERATED: f64 = 0.7;
const SHARE_GRANTED: f64 = 0.5;
/// Small pages say more about round trips than about how fast the copy can go.
const TELLING_PAGE: usize = 1000;

pub(super) struct Pacer {
    stores: Arc<Stores>,
    /// The time and the source's version at the last heartbeat.
    last: Option<(Instant, i64)>,
    /// Events a second, smoothed.
    copy_rate: Option<f64>,
    sale_rate: f64,
    pace: Option<f64>,
    pace_per_instance: Option<i64>,
}

impl Pacer {
    pub fn new(stores: Arc<Stores>) -> Self {
        Self { stores, last: None, copy_rate: None, sale_rate: 0.0, pace: None, pace_per_instance: None }
    }

    pub fn pace(&self) -> Option<u64> {
        self.pace.map(|pace| pace as u64)
    }

    pub fn sale_rate(&self) -> f64 {
        self.sale_rate
    }

    pub fn note_copied(&mut self, events: usize, took: Duration) {
        if events >= TELLING_PAGE {
            let rate = events as f64 / took.as_secs_f64();
            self.copy_rate = Some(self.copy_rate.map_or(rate, |earlier| 0.8 * earlier + 0.2 * rate));
        }
    }

    /// Sends a heartbeat if one is due. Returns about how many events the sale has added since the last.
    pub async fn steer(&mut self, source: &Store, Snapshot { item, now, .. }: &Snapshot) -> Result<u64> {
        let (since, version) = self.last.unwrap_or((Instant::now(), item.version));
        if self.last.is_some() && since.elapsed() < HEARTBEAT_EVERY {
            return Ok(0);
        }
        self.last = Some((Instant::now(), item.version));
        let newest = source
            .ledger()
            .range(item.number, version.max(item.version - ENTRIES_SAMPLED), item.version)
            .await
            .map_err(at(source))?;
        let per_entry = newest.iter().map(Entry::event_count).sum::<usize>() as f64 / newest.len().max(1) as f64;
        let added = per_entry * (item.version - version).max(0) as f64;
        self.sale_rate = 0.5 * self.sale_rate + 0.5 * added / since.elapsed().max(HEARTBEAT_EVERY).as_secs_f64();

        let must_slow = |copy_rate: &f64| self.pace.is_some() || self.sale_rate > SHARE_TOLERATED * copy_rate;
        self.pace = self.copy_rate.filter(must_slow).map(|copy_rate| SHARE_GRANTED * copy_rate);
        if let Some(pace) = self.pace {
            // With `normal` down the sale gets more than its share, and the move takes longer.
            let reports = self.stores.normal().registry().reports().await.unwrap_or_default();
            let selling = reports.iter().filter(|(report, _)| report.hottest.iter().any(|heat| heat.item == item.id));
            self.pace_per_instance = Some(pace as i64 / selling.count().max(1) as i64);
        }
        source
            .placements()
            .apply(item.number, &item.placement.heartbeat(*now, self.pace_per_instance))
            .await
            .map_err(at(source))?;
        Ok(added as u64)
    }

    /// Repeats the last heartbeat until dropped, for a step that outlasts the lease.
    pub fn keep_alive<'a>(
        &self,
        source: &'a Store,
        Snapshot { item, now, .. }: &'a Snapshot,
    ) -> impl Future<Output = Infallible> + use<'a> {
        let (started, pace) = (Instant::now(), self.pace_per_instance);
        async move {
            loop {
                tokio::time::sleep(HEARTBEAT_EVERY * 2).await;
                drop(
                    source
                        .placements()
                        .apply(item.number, &item.placement.heartbeat(*now + started.elapsed(), pace))
                        .await,
                );
            }
        }
    }
}
