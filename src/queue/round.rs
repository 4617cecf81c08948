//! One round of a lane: read, decide, commit, answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::lane::Lane;
use super::memory::Plan;
use super::ticket::Ticket;
use super::{Failure, Queue, Success};
use crate::domain::{Command, Decision, Order, OrderId, Refusal, Role, Snapshot, Status, Verdict, decide};
use crate::store::{Company, Owned, Result, StoreError, Wanted};

const FREEZE_POLL: Duration = Duration::from_millis(1);
/// Refusals in one round from which it pays to learn all of the item's buyers.
const STORM: usize = 32;

pub(super) struct Round<'a> {
    pub queue: &'a Queue,
    pub lane: &'a Lane,
    /// Answered tickets leave. What remains is deferred or, after an error, to be tried again.
    pub tickets: &'a mut Vec<Ticket>,
    /// Why the last attempt at these tickets failed.
    pub after: Option<&'a StoreError>,
}

#[derive(Default)]
pub(super) struct Progress {
    pub writes: usize,
    /// The writes per second that a move has asked for.
    pub pace: Option<i64>,
}

impl Round<'_> {
    pub async fn run(mut self) -> Result<Progress> {
        let (mut plan, guess) = {
            let mut memory = self.lane.memory.lock();
            let plan = memory.plan(self.tickets, self.after.is_some());
            let guess = memory.guess(&plan);
            (plan, guess)
        };
        if let Some(guess) = guess {
            let decision = self.decide(&guess.snapshot)?;
            if !decision.verdicts.iter().any(is_refusal) {
                return self.conclude(&guess, decision).await;
            }
        }
        loop {
            let Some(owned) = self.read(&plan).await? else {
                self.tickets.drain(..).for_each(|ticket| ticket.answer(Err(Refusal::NoSuchItem.into())));
                return Ok(Progress::default());
            };
            if owned.snapshot.item.placement.role == Role::Frozen {
                return wait_for_thaw(&owned).await;
            }
            let decision = self.decide(&owned.snapshot)?;
            let certain = plan.is_certain(&owned.snapshot);
            let mut verdicts = decision.verdicts.iter().zip(&plan.assumed);
            if certain || !verdicts.any(|(verdict, assumed)| *assumed && is_refusal(verdict)) {
                let storm = !certain && decision.verdicts.iter().filter(|verdict| is_refusal(verdict)).count() >= STORM;
                let progress = self.conclude(&owned, decision).await?;
                if storm && let Err(error) = self.learn_buyers(&owned).await {
                    tracing::debug!(%error, "could not follow the ledger");
                }
                return Ok(progress);
            }
            let mut memory = self.lane.memory.lock();
            memory.be_wary();
            plan = memory.plan(self.tickets, true);
        }
    }

    async fn read(&self, plan: &Plan) -> Result<Option<Owned>> {
        let (mut wanted, mut adjustment_key) = (Wanted::default(), None);
        for (ticket, assumed) in self.tickets.iter().zip(&plan.assumed) {
            match &ticket.command {
                Command::Place(_) if *assumed => {}
                Command::Place(purchase) => wanted.buyers.push((purchase.buyer.clone(), purchase.key.clone())),
                Command::Change(change) => wanted.orders.push(change.order),
                Command::Adjust(adjust) => adjustment_key = Some(&adjust.key),
                Command::Revise(_) => wanted.details = true,
            }
        }
        let (stores, item) = (&self.queue.stores, &self.lane.item);
        let owned = match adjustment_key {
            None => stores.read(item, &Arc::new(wanted)).await?,
            Some(key) => {
                let found = stores.page(item, |store, item| async move { store.adjustment(item.number, key).await });
                found.await?.map(|(mut owned, adjustment)| {
                    owned.snapshot.adjustments.extend(adjustment.map(Arc::new));
                    owned
                })
            }
        };
        if let Some(owned) = &owned {
            self.lane.memory.lock().note_read(plan, owned, self.buyers_of(&owned.snapshot.histories));
            self.lane.move_to(self.queue.room_of(Some(&owned.store)));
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
    async fn conclude(&mut self, owned: &Owned, Decision { batch, verdicts }: Decision) -> Result<Progress> {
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
            return Ok(Progress::default());
        }

        let batch = Arc::new(batch);
        let company = match self.after {
            Some(StoreError::Locked) => Company::Blocker,
            None if self.lane.memory.lock().is_sole_writer() => Company::Alone,
            _ => Company::Others,
        };
        let committed = owned.store.commit(&batch, company).await;
        if let Err(StoreError::Unknown(_)) = committed {
            self.tickets.iter_mut().zip(&outcomes).for_each(|(ticket, outcome)| ticket.in_doubt |= outcome.is_some());
        }
        self.lane.memory.lock().note_commit(committed?, batch.revised.is_some(), self.buyers_of(&batch.placed));

        let writes = outcomes.iter().flatten().count();
        for (ticket, outcome) in std::mem::take(self.tickets).into_iter().zip(outcomes) {
            match outcome {
                Some(outcome) => ticket.answer(success(outcome, false)),
                None => self.tickets.push(ticket),
            }
        }
        let (metrics, expired) = (&self.queue.metrics, batch.changed.iter().filter(|it| it.status == Status::Expired));
        metrics.orders_placed.inc_by(batch.placed.len() as u64);
        metrics.holds_expired.inc_by(expired.count() as u64);
        metrics.batch_size.observe(writes as f64);
        self.lane.note_commit(writes);
        Ok(Progress { writes, pace: owned.snapshot.item.placement.pace_at(owned.snapshot.now) })
    }

    /// Follows one page of the ledger, to learn the buyers that other instances have served. Once it
    /// knows them all, the lane answers a storm from the item's row alone.
    async fn learn_buyers(&self, Owned { store, snapshot }: &Owned) -> Result<()> {
        let Some(known) = self.lane.memory.lock().complete_through() else { return Ok(()) };
        let page = store.copy_page(&snapshot.item, known, snapshot.item.version).await?;
        if let Some(last) = page.entries.last() {
            self.lane.memory.lock().learn_through(known, last.version, self.buyers_of(&page.orders));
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
async fn wait_for_thaw(Owned { store, snapshot }: &Owned) -> Result<Progress> {
    let item = &snapshot.item;
    if item.placement.lease_holds(snapshot.now) {
        tokio::time::sleep(FREEZE_POLL).await;
    } else if store.transition(item.number, &item.placement.thaw()).await? {
        tracing::warn!(item = ?item.id.as_str(), "thawed an item whose migrator outstayed its lease");
    }
    Ok(Progress::default())
}
