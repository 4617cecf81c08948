//! Probes a store a few times a second, by reading its clock.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;

use crate::store::{Store, Stores};

const PROBE_EVERY: Duration = Duration::from_millis(300);

pub(super) async fn watch(stores: Arc<Stores>, store: Arc<Store>, is_up: Gauge) {
    loop {
        // The store keeps the outcome, and the probe logs a change.
        drop(stores.probe(&store).await);
        is_up.set(store.is_up().into());
        tokio::time::sleep(PROBE_EVERY).await;
    }
}
