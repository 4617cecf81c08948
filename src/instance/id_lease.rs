//! Leases a Snowflake worker number from `normal`, so that this process can make order ids.

use std::sync::Arc;
use std::time::Duration;

use crate::domain::Timestamp;
use crate::domain::snowflake::{Snowflakes, WORKERS};
use crate::queue::OrderIds;
use crate::store::{IdSpan, InstanceReport, Result, Store, StoreError, WorkerLease, system_time};

/// Long, so that hot stores go on selling through an outage of `normal`.
const LEASE: Duration = Duration::from_secs(6 * 60 * 60);
const LEASE_TRIES: usize = 100;
const NOBODY: i64 = 0;

pub struct IdLease {
    holder: i64,
    ids: Arc<OrderIds>,
}

impl IdLease {
    /// `ids` gives none until [`Self::renew`] has succeeded.
    pub fn new(ids: Arc<OrderIds>) -> Self {
        Self { holder: rand::random_range(1..i64::MAX), ids }
    }

    /// Extends the lease, or takes one, and files the report. One caller at a time.
    pub async fn renew(&self, normal: &Store, report: &InstanceReport) -> Result<()> {
        if let Some(current) = self.ids.source() {
            let from = system_time().max(current.used_until());
            let extended = IdSpan { holder: self.holder, until: current.until.max(from + LEASE) };
            if normal.registry().replace_lease(current.worker(), extended, extended, Some(report)).await? {
                self.ids.extend(extended.until);
                return Ok(());
            }
        }
        for _ in 0..LEASE_TRIES {
            let Some(free) = free_worker(normal).await? else { continue };
            let from = system_time().max(free.span.until);
            let taken = IdSpan { holder: self.holder, until: from + LEASE };
            if normal.registry().replace_lease(free.worker, free.span, taken, Some(report)).await? {
                self.ids.replace(Some(Snowflakes::new(free.worker, from, taken.until)));
                return Ok(());
            }
        }
        Err(StoreError::Conflict)
    }

    /// Lets the next process have the worker number from the last id that this one made.
    pub async fn release(&self, normal: &Store) -> Result<()> {
        let Some(last) = self.ids.replace(None) else { return Ok(()) };
        let held = IdSpan { holder: self.holder, until: Timestamp(i64::MAX) };
        let released = IdSpan { holder: NOBODY, until: last.used_until() };
        normal.registry().replace_lease(last.worker(), held, released, None).await.map(drop)
    }
}

/// The worker whose lease ended first. `None` if a new row had to be added, so look again.
async fn free_worker(normal: &Store) -> Result<Option<WorkerLease>> {
    let leases = normal.registry().leases().await?;
    let unused = (0..WORKERS).find(|worker| leases.iter().all(|lease| lease.worker != *worker));
    let oldest = leases.into_iter().min_by_key(|lease| (lease.span.holder != NOBODY, lease.span.until));
    match (oldest, unused) {
        (Some(oldest), _) if oldest.span.holder == NOBODY || oldest.span.until <= system_time() => Ok(Some(oldest)),
        (_, Some(worker)) => normal.registry().add_worker(worker).await.map(|()| None),
        // After a thousand crashes: ids then start where that lease ends, ahead of time but unique.
        (oldest, None) => Ok(oldest),
    }
}
