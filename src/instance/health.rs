//! Probes a store a few times a second, by reading its clock. Each reading starts a sweep for due holds.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;

use super::expiry::Sweeper;
use crate::store::{Store, Stores};

/// With jitter, so that instances do not all go for the same holds at once.
const PROBE_EVERY_MILLISECONDS: std::ops::Range<u64> = 200..400;

pub(super) async fn watch(stores: Arc<Stores>, store: Arc<Store>, is_up: Gauge, mut sweeper: Sweeper) {
    loop {
        let now = stores.probe(&store).await;
        is_up.set(now.is_ok().into());
        if let Ok(now) = now
            && let Err(error) = sweeper.sweep(now).await
        {
            tracing::warn!(store = %store.name(), %error, "could not look for expired holds");
        }
        tokio::time::sleep(Duration::from_millis(rand::random_range(PROBE_EVERY_MILLISECONDS))).await;
    }
}
