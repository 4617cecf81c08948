//! Orders whose clients would rather poll than wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Shared;
use quick_cache::sync::Cache;
use tokio::time::Instant;

use super::{Answer, Failure, Queue, Receipt, Success};
use crate::domain::{Buyer, Command, ItemId, Key, Order, Outcome, Purchase, Verdict, decide};
use crate::store::{COMMIT_WINDOW, Owned, Wanted};

/// The next poll for a request that has been forgotten takes a new place, as it would on another instance.
const PENDING_MAX: usize = 65_536;
/// A commit that has reached the hot row in time may wait this much longer for its lock.
const LOCK_WAIT_MAX: Duration = Duration::from_secs(1);

type PurchaseName = (ItemId, Buyer, Key);

#[derive(Clone)]
struct PendingRequest {
    arrived: Instant,
    receipt: Shared<Receipt>,
}

/// The requests that were, or may be, told "queued" and have not had their final answer.
pub(super) struct Pending {
    requests: Cache<PurchaseName, PendingRequest>,
    /// For those whose outcome was unknown, until when their commit can still land.
    doubts: Cache<PurchaseName, Instant>,
    /// A shop that never polls does not pay for looking here.
    in_use: AtomicBool,
}

impl Default for Pending {
    fn default() -> Self {
        Self { requests: Cache::new(PENDING_MAX), doubts: Cache::new(PENDING_MAX), in_use: AtomicBool::new(false) }
    }
}

impl Queue {
    /// Places an order. `None` means that `patience` ran out and the order keeps its place.
    ///
    /// A repeat waits on the earlier request instead of taking a second place. If that placed no order,
    /// the repeat asks once more and waits for the answer however impatient it is: so polling always
    /// ends, and a refusal still rests on a read made after the request that gets it. While a commit of
    /// an earlier poll can still land, a repeat ends as a success or as unknown, never as a refusal.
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
        self.pending.in_use.store(true, Relaxed);
        let arrived = Instant::now();
        let name = (item.clone(), purchase.buyer.clone(), purchase.key.clone());
        let answer = self.join_or_submit(&name, purchase, patience).await?;
        // A refusal rests on a read made after `arrived`, which must be late enough to see the commit.
        if answer.is_err() && self.pending.doubts.get(&name).is_some_and(|until| arrived < until) {
            return Some(Err(Failure::OutcomeUnknown));
        }
        Some(answer)
    }

    async fn join_or_submit(
        self: &Arc<Self>,
        name: &PurchaseName,
        purchase: Purchase,
        patience: Option<Duration>,
    ) -> Option<Answer> {
        let (item, ..) = name;
        let pending = &self.pending.requests;
        // Taken out again if this request turns out to be the first of its name.
        let mut repeat = Some(purchase);
        let first = if patience.is_some() {
            let submit = || match repeat.take() {
                Some(purchase) => {
                    let receipt = self.submit(item, Command::Place(purchase)).shared();
                    Ok(PendingRequest { arrived: Instant::now(), receipt })
                }
                None => Err(()),
            };
            pending.get_or_insert_with(name, submit).ok()
        } else {
            pending.get(name)
        };
        let Some(first) = first else {
            return Some(self.submit(item, Command::Place(repeat?)).await);
        };
        let answer = tokio::time::timeout(patience.unwrap_or(Duration::MAX), first.receipt).await.ok()?;
        // In this order, so that another poll finds either the request or its doubt.
        self.note_doubt(name, first.arrived, &answer);
        pending.remove(name);

        let Some(repeat) = repeat else { return Some(answer) };
        if let Ok(Success { outcome: Outcome::Order(order), .. }) = answer
            && let Some(replay) = self.replay(item, &repeat, order).await
        {
            return Some(Ok(replay));
        }
        let resubmitted = Instant::now();
        let answer = self.submit(item, Command::Place(repeat)).await;
        self.note_doubt(name, resubmitted, &answer);
        Some(answer)
    }

    fn note_doubt(&self, name: &PurchaseName, arrived: Instant, answer: &Answer) {
        if let Err(Failure::OutcomeUnknown) = answer {
            // A request enters no commit after its answer, nor after its deadline.
            let last_commit = Instant::now().min(arrived + self.settings.request_timeout);
            let until = last_commit + COMMIT_WINDOW + LOCK_WAIT_MAX;
            let doubts = &self.pending.doubts;
            if doubts.get(name).is_none_or(|known| known < until) {
                doubts.insert(name.clone(), until);
            }
        }
    }

    /// Answers a repeat from the order that its earlier request placed, with no place in a lane that may be full.
    async fn replay(&self, item: &ItemId, repeat: &Purchase, order: Arc<Order>) -> Option<Success> {
        let wanted = Arc::new(Wanted { is_for_sale: true, orders: vec![order.id], ..Wanted::default() });
        let Owned { store, mut snapshot } = self.stores.read(item, &wanted).await.ok()??;
        snapshot.in_slots = std::mem::take(&mut snapshot.orders);
        match decide(&snapshot, [Command::Place(repeat.clone())].iter(), order.id, self.stores.hasher())
            .verdicts
            .pop()?
        {
            Verdict::Replayed(outcome) => Some(Success { outcome, replayed: true, store: store.name().clone() }),
            _ => None,
        }
    }
}
