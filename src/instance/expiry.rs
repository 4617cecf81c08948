//! Finds the holds whose time is up, and sends each through its item's lane like any other write.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use crate::domain::{Action, Change, Command, ItemId, Timestamp};
use crate::queue::Queue;
use crate::store::{DueHold, ROWS_PER_PAGE, Result, Store};

/// An item that takes longer over a page, such as a locked one, is passed over until it is done.
const PAGE_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) struct Sweeper {
    store: Arc<Store>,
    queue: Arc<Queue>,
    /// The items whose expiries are still in their lanes.
    slow_items: HashMap<ItemId, JoinHandle<()>>,
}

impl Sweeper {
    pub fn new(store: Arc<Store>, queue: Arc<Queue>) -> Self {
        Self { store, queue, slow_items: HashMap::default() }
    }

    /// `now` is the store's clock.
    pub async fn sweep(&mut self, now: Timestamp) -> Result<()> {
        let mut after = DueHold::default();
        loop {
            let page = self.store.orders().due(now, &after).await?;
            self.expire(&page).await;
            match page.get(ROWS_PER_PAGE - 1) {
                Some(last) => after = last.clone(),
                None => return Ok(()),
            }
        }
    }

    async fn expire(&mut self, holds: &[DueHold]) {
        self.slow_items.retain(|_, expiries| !expiries.is_finished());
        let mut receipts = HashMap::<_, Vec<_>>::default();
        for hold in holds {
            if let Some(item) = &hold.item
                && !self.slow_items.contains_key(item)
            {
                let expire = Command::Change(Change { order: hold.order, action: Action::Expire, by: None });
                receipts.entry(item).or_default().push(self.queue.submit(item, expire));
            }
        }
        // The answers do not matter: a hold that is still due turns up in the next sweep.
        let deadline = Instant::now() + PAGE_TIMEOUT;
        for (item, receipts) in receipts {
            let mut expiries = tokio::spawn(async { drop(join_all(receipts).await) });
            if timeout_at(deadline, &mut expiries).await.is_err() {
                self.slow_items.insert(item.clone(), expiries);
            }
        }
    }
}
