//! What a running instance does besides queueing: it leases order ids, reports on itself, probes its
//! stores, and finds the holds that are due.

mod expiry;
mod health;
mod id_lease;
mod reports;

use std::sync::Arc;

use tokio::task::JoinSet;

pub use id_lease::IdLease;
pub use reports::{HOTTEST_MAX, Reporter};

use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::store::Stores;

/// The tasks run until the set is shut down.
pub fn spawn_background_tasks(
    stores: &Arc<Stores>,
    queue: &Arc<Queue>,
    reporter: &Arc<Reporter>,
    metrics: &Metrics,
) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    tasks.spawn(reporter.clone().run());
    for store in stores.all() {
        let sweeper = expiry::Sweeper::new(store.clone(), queue.clone());
        tasks.spawn(health::watch(stores.clone(), store.clone(), metrics.store_up(store.name()), sweeper));
    }
    tasks
}
