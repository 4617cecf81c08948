//! Finishes the deletions that an instance has left half done.

use std::sync::Arc;
use std::time::Duration;

use crate::store::{Store, Stores, finish_deletions};

const LOOK_EVERY: Duration = Duration::from_secs(5);

pub(super) async fn finish(stores: Arc<Stores>, store: Arc<Store>) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let is_possible = stores.all().iter().all(|store| store.is_healthy());
        if is_possible && let Err(error) = finish_deletions(&stores, &store).await {
            stores.log_failure(None, &error);
        }
    }
}
