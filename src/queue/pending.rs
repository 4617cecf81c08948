//! Orders whose clients would rather poll than wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Shared;
use quick_cache::sync::Cache;

use super::{Answer, Queue, Receipt, Success};
use crate::domain::{Buyer, Command, ItemId, Key, Order, Outcome, Purchase, Verdict, decide};
use crate::store::{Owned, Wanted};

/// Forgetting a request is safe. Its client's next poll merely takes a new place.
const PENDING_MAX: usize = 65_536;

/// The requests that were, or may be, told "queued" and have not had their final answer.
pub(super) struct Pending {
    requests: Cache<(ItemId, Buyer, Key), Shared<Receipt>>,
    /// A shop that never polls does not pay for looking here.
    in_use: AtomicBool,
}

impl Default for Pending {
    fn default() -> Self {
        Self { requests: Cache::new(PENDING_MAX), in_use: AtomicBool::new(false) }
    }
}

impl Queue {
    /// Places an order. `None` means that `patience` ran out and the order keeps its place.
    ///
    /// A repeat waits on the earlier request instead of taking a second place. If that placed no order,
    /// the repeat asks once more and waits for the answer however impatient it is: so polling always
    /// ends, and a refusal still rests on a read made after the request that gets it.
    pub async fn place(
        self: &Arc<Self>,
        item: &ItemId,
        purchase: Purchase,
        patience: Option<Duration>,
    ) -> Option<Answer> {
        if patience.is_none() && !self.pending.in_use.load(Relaxed) {
            return Some(self.submit(item, Command::Place(purchase)).await);
        }
        // Boxed, so that the plain path above keeps a small future.
        Box::pin(self.place_or_join(item, purchase, patience)).await
    }

    async fn place_or_join(
        self: &Arc<Self>,
        item: &ItemId,
        purchase: Purchase,
        patience: Option<Duration>,
    ) -> Option<Answer> {
        let pending = &self.pending.requests;
        self.pending.in_use.store(true, Relaxed);
        let name = (item.clone(), purchase.buyer.clone(), purchase.key.clone());
        // Taken out again if this request turns out to be the first of its name.
        let mut repeat = Some(purchase);
        let first = if patience.is_some() {
            let submit = || match repeat.take() {
                Some(purchase) => Ok(self.submit(item, Command::Place(purchase)).shared()),
                None => Err(()),
            };
            pending.get_or_insert_with(&name, submit).ok()
        } else {
            pending.get(&name)
        };
        let mut answer = None;
        if let Some(first) = first {
            answer = Some(tokio::time::timeout(patience.unwrap_or(Duration::MAX), first).await.ok()?);
            pending.remove(&name);
        }
        let Some(repeat) = repeat else { return answer };
        if let Some(Ok(Success { outcome: Outcome::Order(order), .. })) = answer
            && let Some(replay) = self.replay(item, &repeat, order).await
        {
            return Some(Ok(replay));
        }
        Some(self.submit(item, Command::Place(repeat)).await)
    }

    /// Answers a repeat from the order that its earlier request placed, with no place in a lane that may be full.
    async fn replay(&self, item: &ItemId, repeat: &Purchase, order: Arc<Order>) -> Option<Success> {
        let Owned { store, mut snapshot } = self.stores.read(item, &Wanted::orders(vec![order.id])).await.ok()??;
        snapshot.histories = std::mem::take(&mut snapshot.orders);
        match decide(&snapshot, [Command::Place(repeat.clone())].iter(), order.id).verdicts.pop()? {
            Verdict::Replayed(outcome) => Some(Success { outcome, replayed: true, store: store.name().clone() }),
            _ => None,
        }
    }
}
