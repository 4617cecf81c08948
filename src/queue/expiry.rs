//! Finds the holds whose time is up, and sends each through its item's lane like any other write.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};

use super::Queue;
use crate::domain::{Action, Change, Command, ItemId, Timestamp};
use crate::store::{Hold, PAGE_MAX, Result, Store};

/// With jitter, so that instances do not all go for the same holds at once.
const SWEEP_EVERY_MILLISECONDS: std::ops::Range<u64> = 200..400;
/// An item that takes longer over a page, such as a locked one, is passed over until it is done.
const PAGE_PATIENCE: Duration = Duration::from_millis(250);

/// The items whose expiries are still in their lanes.
type Slow = HashMap<ItemId, JoinHandle<()>>;

impl Queue {
    /// Runs until dropped. The clock that it reads is also the store's health check.
    pub async fn watch_store(self: Arc<Self>, store: Arc<Store>) {
        let (up, mut slow) = (self.metrics.store_up(store.name()), Slow::default());
        loop {
            let now = self.stores.probe(&store).await;
            up.set(now.is_ok().into());
            if let Ok(now) = now
                && let Err(error) = self.sweep(&store, now, &mut slow).await
            {
                tracing::warn!(store = %store.name(), %error, "could not look for expired holds");
            }
            sleep(Duration::from_millis(rand::random_range(SWEEP_EVERY_MILLISECONDS))).await;
        }
    }

    async fn sweep(self: &Arc<Self>, store: &Store, now: Timestamp, slow: &mut Slow) -> Result<()> {
        let mut after = Hold::default();
        loop {
            let page = store.due_holds(now, &after).await?;
            slow.retain(|_, expiries| !expiries.is_finished());
            let mut receipts = HashMap::<_, Vec<_>>::default();
            for hold in &page {
                if let Some(item) = hold.item.as_ref().filter(|item| !slow.contains_key(item)) {
                    let expire = Command::Change(Change { order: hold.order, action: Action::Expire, by: None });
                    receipts.entry(item).or_default().push(self.submit(item, expire));
                }
            }
            // The answers do not matter: a hold that is still due turns up in the next sweep.
            let deadline = Instant::now() + PAGE_PATIENCE;
            for (item, receipts) in receipts {
                let mut expiries = tokio::spawn(async { drop(join_all(receipts).await) });
                if timeout_at(deadline, &mut expiries).await.is_err() {
                    slow.insert(item.clone(), expiries);
                }
            }
            match page.get(PAGE_MAX - 1) {
                Some(last) => after = last.clone(),
                None => return Ok(()),
            }
        }
    }
}
