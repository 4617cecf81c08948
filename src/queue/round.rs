//! One round of a lane: read, decide, commit, answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::cache::Assumptions;
use super::lane::Lane;
use super::ticket::Ticket;
use super::{Failure, Queue, Success};
use crate::domain::{Command, Decision, Order, OrderId, Refusal, Role, Snapshot, Status, Verdict, decide};
use crate::store::{Contention, Owned, Result, StoreError, Wanted};

const FREEZE_POLL: Duration = Duration::from_millis(1);
/// Refusals in one round from which it pays to learn all of the item's buyers.
const STORM: usize = 32;

pub(super) struct Round<'a> {
    pub queue: &'a Queue,
    pub lane: &'a Lane,
    /// Answered tickets leave. What remains is deferred or, after an error, to be tried again.
    pub tickets: &'a mut Vec<Ticket>,
    /// Why the last attempt at these tickets failed.
    pub last_error: Option<&'a StoreError>,
}

#[derive(Default)]
pub(super) struct RoundResult {
    pub writes: usize,
    /// The writes per second that a move has asked for.
    pub pace: Option<i64>,
}

impl Round<'_> {
    pub async fn run(mut self) -> Result<RoundResult> {
        let mut assumptions = self.lane.cache.lock().assume(self.tickets, self.last_error.is_some());
        let guess = self.lane.cache.lock().guess(&assumptions);
        if let Some(guess) = guess {
            let decision = self.decide(&guess.snapshot)?;
            if !decision.verdicts.iter().any(is_refusal) {
                return self.conclude(&guess, decision).await;
            }
        }
        loop {
            let Some(owned) = self.read(&assumptions).await? else {
                self.tickets.drain(..).for_each(|ticket| ticket.answer(Err(Refusal::NoSuchItem.into())));
                return Ok(RoundResult::default());
            };
            if owned.snapshot.item.placement.role == Role::Frozen {
                return wait_for_thaw(&owned).await;
            }
            let decision = self.decide(&owned.snapshot)?;
            if assumptions.are_facts_in(&owned.snapshot) {
                return self.conclude(&owned, decision).await;
            }
            let mut verdicts = decision.verdicts.iter().zip(&assumptions.is_new);
            if verdicts.any(|(verdict, assumed_new)| *assumed_new && is_refusal(verdict)) {
                let mut cache = self.lane.cache.lock();
                cache.be_wary();
                assumptions = cache.assume(self.tickets, true);
                continue;
            }
            let refusals = decision.verdicts.iter().filter(|verdict| is_refusal(verdict)).count();
            let result = self.conclude(&owned, decision).await?;
            if refusals >= STORM
                && let Err(error) = self.learn_buyers(&owned).await
            {
                tracing::debug!(%error, "could not follow the ledger");
            }
            return Ok(result);
        }
    }

    async fn read(&self, assumptions: &Assumptions) -> Result<Option<Owned>> {
        let mut wanted = Wanted::default();
        let mut adjustment_key = None;
        for (ticket, assumed_new) in self.tickets.iter().zip(&assumptions.is_new) {
            match &ticket.command {
                Command::Place(_) if *assumed_new => {}
                Command::Place(purchase) => wanted.buyers.push((purchase.buyer.clone(), purchase.key.clone())),
                Command::Change(change) => wanted.orders.push(change.order),
                Command::Adjust(adjust) => adjustment_key = Some(&adjust.key),
                Command::Revise(_) => wanted.details = true,
            }
        }
        let stores = &self.queue.stores;
        let item = &self.lane.item;
        let owned = match adjustment_key {
            None => stores.read(item, &Arc::new(wanted)).await?,
            Some(key) => {
                let found =
                    stores.page(item, |store, item| async move { store.adjustments().by_key(item.number, key).await });
                found.await?.map(|(mut owned, adjustment)| {
                    owned.snapshot.adjustments.extend(adjustment.map(Arc::new));
                    owned
                })
            }
        };
        if let Some(owned) = &owned {
            self.lane.cache.lock().note_read(assumptions, owned, self.buyers_of(&owned.snapshot.histories));
            self.lane.move_to(self.queue.capacity_of(Some(&owned.store)));
        }
        Ok(owned)
    }

    fn decide(&self, snapshot: &Snapshot) -> Result<Decision> {
        let first_id = match self.tickets.iter().filter(|ticket| ticket.is_purchase()).count() {
            0 => Some(OrderId::default()),
            purchases => self.queue.ids.take(purchases),
        };
        let first_id = first_id.ok_or_else(|| StoreError::Unavailable("the lease on order ids has run out".into()))?;
        Ok(decide(snapshot, self.tickets.iter().map(|ticket| &ticket.command), first_id))
    }

    /// Answers what the snapshot settles, commits, and answers the rest.
    async fn conclude(&mut self, owned: &Owned, Decision { batch, verdicts }: Decision) -> Result<RoundResult> {
        let success = |outcome, replayed| Ok(Success { outcome, replayed, store: owned.store.name().clone() });
        // For each ticket that remains, its answer if the batch commits.
        let mut outcomes = Vec::with_capacity(verdicts.len());
        let decided = std::mem::replace(self.tickets, Vec::with_capacity(verdicts.len()));
        for (ticket, verdict) in decided.into_iter().zip(verdicts) {
            match verdict {
                Verdict::Refused(refusal) => ticket.answer(Err(Failure::Refused(refusal))),
                Verdict::Replayed(outcome) => ticket.answer(success(outcome, true)),
                Verdict::Written(outcome) => {
                    self.tickets.push(ticket);
                    outcomes.push(Some(outcome));
                }
                Verdict::Deferred => {
                    self.tickets.push(ticket);
                    outcomes.push(None);
                }
            }
        }
        // The read was slow. The next round turns the late tickets away.
        let now = Instant::now();
        if batch.is_empty() || self.tickets.iter().any(|ticket| ticket.deadline <= now) {
            return Ok(RoundResult::default());
        }

        let batch = Arc::new(batch);
        let contention = match self.last_error {
            Some(StoreError::Locked) => Contention::RowLocked,
            None if self.lane.cache.lock().is_sole_writer() => Contention::SoleWriter,
            _ => Contention::OtherWriters,
        };
        let committed = owned.store.commit(&batch, contention).await;
        if let Err(StoreError::Unknown(_)) = committed {
            for (ticket, outcome) in self.tickets.iter_mut().zip(&outcomes) {
                ticket.in_doubt |= outcome.is_some();
            }
        }
        self.lane.cache.lock().note_commit(committed?, batch.revised.is_some(), self.buyers_of(&batch.placed));

        let writes = outcomes.iter().flatten().count();
        for (ticket, outcome) in std::mem::take(self.tickets).into_iter().zip(outcomes) {
            match outcome {
                Some(outcome) => ticket.answer(success(outcome, false)),
                None => self.tickets.push(ticket),
            }
        }
        let metrics = &self.queue.metrics;
        let expired = batch.changed.iter().filter(|order| order.status == Status::Expired);
        metrics.orders_placed.inc_by(batch.placed.len() as u64);
        metrics.holds_expired.inc_by(expired.count() as u64);
        metrics.batch_size.observe(writes as f64);
        self.lane.note_commit(writes);
        Ok(RoundResult { writes, pace: owned.snapshot.item.placement.pace_at(owned.snapshot.now) })
    }

    /// Follows one page of the ledger, to learn the buyers that other instances have served. Once it
    /// knows them all, the lane answers a storm from the item's row alone.
    async fn learn_buyers(&self, Owned { store, snapshot }: &Owned) -> Result<()> {
        let Some(known) = self.lane.cache.lock().buyers.complete_through() else { return Ok(()) };
        let page = store.copies().read_page(&snapshot.item, known, snapshot.item.version).await?;
        if let Some(last) = page.entries.last() {
            self.lane.cache.lock().buyers.learn_versions(known, last.version, self.buyers_of(&page.orders));
        }
        Ok(())
    }

    fn buyers_of(&self, orders: &[Arc<Order>]) -> impl Iterator<Item = u32> {
        orders.iter().map(|order| self.queue.buyer_hash(&order.buyer))
    }
}

fn is_refusal(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Refused(_))
}

/// The tickets keep their place. A migrator that has outstayed its lease is overruled.
async fn wait_for_thaw(Owned { store, snapshot }: &Owned) -> Result<RoundResult> {
    let item = &snapshot.item;
    if item.placement.lease_holds(snapshot.now) {
        tokio::time::sleep(FREEZE_POLL).await;
    } else if store.placements().apply(item.number, &item.placement.thaw()).await? {
        tracing::warn!(item = ?item.id.as_str(), "thawed an item whose migrator outstayed its lease");
    }
    Ok(RoundResult::default())
}
