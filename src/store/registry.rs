//! What `normal` keeps for the whole deployment: a row for each instance, with its lease on order ids
//! and its last report, and the items that `watch` leaves alone.

use std::time::{Duration, SystemTime};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::driver::{Param, Statement};
use super::rows::columns;
use super::{Result, Store, StoreError};
use crate::domain::{ItemId, StoreName, Timestamp};
use crate::metrics::Traffic;

/// An instance reports at least this often.
pub const REPORT_EVERY: Duration = Duration::from_secs(3);

/// The serialized form of this type is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InstanceReport {
    pub listen: String,
    pub stores: Vec<StoreName>,
    pub hottest: Vec<Heat>,
    /// Those of its stores that it cannot reach, or that are out of space.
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

/// Who may make order ids with a worker number, and up to which time.
#[derive(Clone, Copy)]
pub struct IdSpan {
    /// A process's random number, or 0 for nobody.
    pub holder: i64,
    pub until: Timestamp,
}

columns!(IdSpan { holder, until });

pub struct WorkerLease {
    pub worker: i64,
    pub span: IdSpan,
    /// Since its holder's last report, by the database's clock.
    silent_microseconds: i64,
    report: Option<CompactString>,
}

columns!(WorkerLease { worker, span, silent_microseconds, report });

/// This machine's clock. Rules go by their store's.
pub fn system_time() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub struct Registry<'a>(pub(super) &'a Store);

impl Registry<'_> {
    /// What the running instances last said, and how long ago.
    pub async fn reports(&self) -> Result<Vec<(InstanceReport, Duration)>> {
        let mut reports = vec![];
        for lease in self.0.query(Statement::Instances, &[]).await?.all::<WorkerLease>()? {
            let age = Timestamp(lease.silent_microseconds) - Timestamp(0);
            if age < 3 * REPORT_EVERY
                && let Some(Ok(report)) = lease.report.map(|json| serde_json::from_str(&json))
            {
                reports.push((report, age));
            }
        }
        Ok(reports)
    }

    pub async fn leases(&self) -> Result<Vec<WorkerLease>> {
        self.0.query_for_sale(Statement::Instances, &[]).await?.all()
    }

    /// Adds a row for a worker number that has never been leased.
    pub async fn add_worker(&self, worker: i64) -> Result<()> {
        self.ensure(Statement::InsertInstance, worker.into()).await
    }

    /// Compares and sets: the lease changes only if `current.holder` has it until no later than `current.until`.
    pub async fn replace_lease(
        &self,
        worker: i64,
        current: IdSpan,
        next: IdSpan,
        report: Option<&InstanceReport>,
    ) -> Result<bool> {
        let report = report.map(|report| serde_json::to_string(report).expect("a report always serializes"));
        let params = [
            worker.into(),
            current.holder.into(),
            current.until.0.into(),
            next.holder.into(),
            next.until.0.into(),
            Param::Text(report.as_deref()),
        ];
        Ok(self.0.execute(Statement::UpdateInstance, &params).await?.affected == 1)
    }

    /// The items that `watch` leaves alone.
    pub async fn pins(&self) -> Result<Vec<ItemId>> {
        self.0.query(Statement::Pins, &[]).await?.all()
    }

    pub async fn set_pinned(&self, item: &ItemId, pinned: bool) -> Result<()> {
        let statement = if pinned { Statement::Pin } else { Statement::Unpin };
        self.ensure(statement, item.as_str().into()).await
    }

    /// The stores that this deployment has used.
    pub(super) async fn known_stores(&self) -> Result<Vec<StoreName>> {
        self.0.query(Statement::KnownStores, &[]).await?.all()
    }

    pub(super) async fn add_known_store(&self, name: &StoreName) -> Result<()> {
        self.ensure(Statement::InsertKnownStore, name.as_str().into()).await
    }

    /// A conflict means that someone else has done the same.
    async fn ensure(&self, statement: Statement, param: Param<'_>) -> Result<()> {
        match self.0.execute(statement, &[param]).await {
            Ok(_) | Err(StoreError::Conflict) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
