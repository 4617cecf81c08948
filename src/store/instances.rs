//! Each running instance has a row in `normal`: its lease on a Snowflake worker number, and what it
//! last reported about itself.

use std::time::{Duration, SystemTime};

use compact_str::CompactString;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::sql::Statement;
use super::value::{Decode, Param, Row};
use super::{Result, Store, StoreError};
use crate::domain::snowflake::{Snowflakes, WORKERS};
use crate::domain::{ItemId, OrderId, StoreName, Timestamp};
use crate::metrics::Traffic;

/// Long, so that hot stores go on selling through an outage of `normal`.
const LEASE: Duration = Duration::from_secs(6 * 60 * 60);
const LEASE_TRIES: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub listen: String,
    pub stores: Vec<StoreName>,
    pub hottest: Vec<Heat>,
    /// Those of its stores that it cannot reach.
    #[serde(default)]
    pub stores_down: Vec<StoreName>,
    #[serde(default)]
    pub traffic: Traffic,
}

/// How busy one item has just been.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heat {
    pub item: ItemId,
    pub store: StoreName,
    pub requests_per_second: f64,
    pub lane_depth: usize,
    pub batch_size: f64,
}

pub struct Instance {
    worker: i64,
    holder: i64,
    ids_until: Timestamp,
    /// Since its last report, by the database's clock.
    silent_for: Duration,
    report: Option<Report>,
}

impl Instance {
    /// An instance reports at least this often.
    pub const REPORT_EVERY: Duration = Duration::from_secs(3);
}

impl Decode for Instance {
    fn decode(row: &mut Row) -> Result<Self> {
        Ok(Self {
            worker: row.get()?,
            holder: row.get()?,
            ids_until: row.get()?,
            silent_for: row.get::<Timestamp>()? - Timestamp(0),
            report: row.get::<Option<CompactString>>()?.and_then(|text| serde_json::from_str(&text).ok()),
        })
    }
}

impl Store {
    /// What the running instances last said, and how long ago. Asked of `normal`.
    pub async fn reports(&self) -> Result<Vec<(Report, Duration)>> {
        let instances = self.query(Statement::Instances, &[]).await?.all::<Instance>()?.into_iter();
        let running = instances.filter(|instance| instance.silent_for < Instance::REPORT_EVERY * 3);
        Ok(running.filter_map(|instance| Some((instance.report?, instance.silent_for))).collect())
    }
}

/// This machine's clock. Rules go by their store's.
pub fn system_time() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// This process's source of order ids. It gives none until [`Self::renew`] has succeeded.
pub struct Ids {
    holder: i64,
    snowflakes: Mutex<Option<Snowflakes>>,
}

impl Default for Ids {
    fn default() -> Self {
        Self { holder: rand::random_range(1..i64::MAX), snowflakes: Mutex::new(None) }
    }
}

impl Ids {
    /// The first of `count` consecutive ids.
    pub fn take(&self, count: usize) -> Option<OrderId> {
        self.snowflakes.lock().as_mut()?.take(count, system_time()).map(OrderId)
    }

    /// Extends the lease, or takes one, and files the report. One caller at a time.
    pub async fn renew(&self, normal: &Store, report: &Report) -> Result<()> {
        let report = serde_json::to_string(report).expect("a report always serializes");
        let current = self.snowflakes.lock().clone();
        if let Some(current) = current {
            let until = current.until.max(system_time().max(current.used_until()) + LEASE);
            if update(normal, current.worker(), (self.holder, until), (self.holder, until), Some(&report)).await? {
                self.snowflakes.lock().iter_mut().for_each(|snowflakes| snowflakes.until = until);
                return Ok(());
            }
        }
        for _ in 0..LEASE_TRIES {
            let Some(free) = free_worker(normal).await? else { continue };
            let from = system_time().max(free.ids_until);
            let (held, taken) = ((free.holder, free.ids_until), (self.holder, from + LEASE));
            if update(normal, free.worker, held, taken, Some(&report)).await? {
                *self.snowflakes.lock() = Some(Snowflakes::new(free.worker, from, from + LEASE));
                return Ok(());
            }
        }
        Err(StoreError::Conflict)
    }

    pub async fn release(&self, normal: &Store) -> Result<()> {
        let Some(last) = self.snowflakes.lock().take() else { return Ok(()) };
        update(normal, last.worker(), (self.holder, Timestamp(i64::MAX)), (0, last.used_until()), None).await.map(drop)
    }
}

/// The worker whose lease ended first. `None` if a new row had to be added, so look again.
async fn free_worker(normal: &Store) -> Result<Option<Instance>> {
    let instances = normal.query(Statement::Instances, &[]).await?.all::<Instance>()?;
    let unused = (0..WORKERS).find(|worker| instances.iter().all(|instance| instance.worker != *worker));
    let oldest = instances.into_iter().min_by_key(|instance| (instance.holder != 0, instance.ids_until));
    match (oldest, unused) {
        (Some(oldest), _) if oldest.holder == 0 || oldest.ids_until <= system_time() => Ok(Some(oldest)),
        (_, Some(worker)) => match normal.execute(Statement::InsertInstance, &[worker.into()]).await {
            Ok(_) | Err(StoreError::Conflict) => Ok(None),
            Err(error) => Err(error),
        },
        // After a thousand crashes: ids then start where that lease ends, ahead of time but unique.
        (oldest, None) => Ok(oldest),
    }
}

async fn update(
    normal: &Store,
    worker: i64,
    (holder, until_at_most): (i64, Timestamp),
    (new_holder, new_until): (i64, Timestamp),
    report: Option<&str>,
) -> Result<bool> {
    let numbers = [worker, holder, until_at_most.0, new_holder, new_until.0].map(Param::from);
    let params: Vec<_> = numbers.into_iter().chain([Param::Text(report)]).collect();
    Ok(normal.execute(Statement::UpdateInstance, &params).await?.affected == 1)
}
