//! What a running instance does besides queueing: it leases order ids, reports on itself, probes its
//! stores, finds the holds that are due, and finishes deletions.

mod deletions;
mod expiry;
mod health;
mod id_lease;
mod reports;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use prometheus_client::metrics::counter::Counter;
use tokio::task::JoinSet;

pub use id_lease::IdLease;
pub use reports::{HOTTEST_MAX, Reporter};

use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::store::Stores;
use expiry::{HoldAge, Sweeper};

const RESTART_PAUSE: Duration = Duration::from_millis(500);

/// The tasks run until the set is shut down.
pub fn spawn_background_tasks(
    stores: &Arc<Stores>,
    queue: &Arc<Queue>,
    reporter: &Arc<Reporter>,
    metrics: &Metrics,
) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    let reporter = reporter.clone();
    tasks.spawn(restart_on_panic("reports", metrics.task_panics.clone(), move || reporter.clone().run()));
    for store in stores.all() {
        let watch = {
            let (stores, store, is_up) = (stores.clone(), store.clone(), metrics.store_up(store.name()));
            move || health::watch(stores.clone(), store.clone(), is_up.clone())
        };
        tasks.spawn(restart_on_panic("health", metrics.task_panics.clone(), watch));
        let finish = {
            let (stores, store) = (stores.clone(), store.clone());
            move || deletions::finish(stores.clone(), store.clone())
        };
        tasks.spawn(restart_on_panic("deletions", metrics.task_panics.clone(), finish));
        for age in [HoldAge::Recent, HoldAge::Older] {
            let (store, queue) = (store.clone(), queue.clone());
            let sweep = move || Sweeper::new(store.clone(), queue.clone(), age).run();
            tasks.spawn(restart_on_panic("expiry", metrics.task_panics.clone(), sweep));
        }
    }
    tasks
}

async fn restart_on_panic<Task: Future<Output = ()>>(name: &'static str, panics: Counter, start: impl Fn() -> Task) {
    while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
        panics.inc();
        tracing::error!(task = name, "a background task met a bug, and starts again");
        tokio::time::sleep(RESTART_PAUSE).await;
    }
}

#[cfg(test)]
mod tests;
