//! One round of a lane, in two halves. [`Round::prepare`] reads, decides, and answers what needs no write.
//! The commit follows, and [`Round::settle`] answers the rest.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::buyer_filter::BuyerFilter;
use super::lane::Lane;
use super::ticket::Ticket;
use super::{Failure, Queue, Success};
use crate::domain::{
    Batch, Command, Decision, Item, ItemKind, OrderId, Outcome, Refusal, Role, Snapshot, Status, VariantChange,
    Verdict, decide,
};
use crate::store::{CommitOptions, Committed, Contention, Owned, Result, Store, StoreError, Wanted};

const FREEZE_POLL: Duration = Duration::from_millis(1);

pub(super) struct Round<'a> {
    queue: &'a Queue,
    lane: &'a Lane,
    /// Answered tickets leave. What remains is deferred or, after an error, to be tried again.
    pub tickets: Vec<Ticket>,
    /// For each ticket of a prepared round, its answer if the batch commits.
    outcomes: Vec<Option<Outcome>>,
    /// Why the last attempt at these tickets failed.
    pub last_error: Option<StoreError>,
}

/// A batch that is decided and not yet committed.
#[derive(Clone)]
pub(super) struct Prepared {
    pub store: Arc<Store>,
    pub batch: Arc<Batch>,
    pub options: CommitOptions,
    /// The writes per second that a move has asked for.
    pub pace: Option<i64>,
    /// Whether it left a ticket waiting that a later batch must not overtake.
    pub has_deferred: bool,
}

impl Prepared {
    pub async fn commit(&self) -> Result<Committed> {
        self.store.commit(&self.batch, &self.options).await
    }
}

impl<'a> Round<'a> {
    pub fn new(queue: &'a Queue, lane: &'a Lane, tickets: Vec<Ticket>) -> Self {
        Self { queue, lane, tickets, outcomes: vec![], last_error: None }
    }

    /// `None` if there is nothing to commit.
    pub async fn prepare(&mut self) -> Result<Option<Prepared>> {
        self.fail_the_late();
        if self.tickets.is_empty() {
            return Ok(None);
        }
        let filter = self.lane.cache.lock().filter.complete();
        let mut assumed_new = self.assume_new(filter.as_ref());
        if !assumed_new.contains(&false) {
            let guess = self.lane.cache.lock().guess(assumed_new.len());
            if let Some(guess) = guess {
                let decision = self.decide(&guess.snapshot)?;
                // The stock may be higher than the lane knows, so a guess can neither refuse nor pass over anybody.
                if !decision.verdicts.iter().any(|verdict| is_refusal(verdict) || *verdict == Verdict::Deferred) {
                    return Ok(self.adopt(guess, decision));
                }
            }
        }
        loop {
            let Some(owned) = self.read(&assumed_new).await? else {
                self.fail(&Refusal::NoSuchItem.into(), |_| true);
                return Ok(None);
            };
            if owned.snapshot.item.placement.role == Role::Frozen {
                return wait_for_thaw(&owned).await.map(|()| None);
            }
            let decision = self.decide(&owned.snapshot)?;
            let mut verdicts = decision.verdicts.iter().zip(&assumed_new);
            let refuses_a_stranger = verdicts.any(|(verdict, assumed_new)| *assumed_new && is_refusal(verdict));
            let strangers_are_new =
                filter.as_ref().is_some_and(|filter| filter.covers(owned.store.name(), &owned.snapshot.item));
            if !refuses_a_stranger || strangers_are_new {
                return Ok(self.adopt(owned, decision));
            }
            // That buyer may have an order after all, and then the answer is a replay.
            self.lane.cache.lock().be_wary();
            assumed_new.fill(false);
        }
    }

    /// For each ticket, whether it is a purchase whose buyer is not looked up.
    fn assume_new(&self, filter: Option<&BuyerFilter>) -> Vec<bool> {
        if self.last_error.is_some() {
            return vec![false; self.tickets.len()];
        }
        let Some(filter) = filter else { return self.lane.cache.lock().assume_new(&self.tickets) };
        let is_stranger = |ticket: &Ticket| match &ticket.command {
            Command::Place(purchase) => filter.lacks(self.queue.stores.hasher().hash(purchase.buyer.as_str())),
            _ => false,
        };
        self.tickets.iter().map(is_stranger).collect()
    }

    /// A round needs time to read. Without this margin, the head of a backlog would always be too late to commit.
    fn fail_the_late(&mut self) {
        let soon = Instant::now() + self.queue.settings.request_timeout / 10;
        let failure = if self.last_error.is_some() { Failure::Unavailable } else { Failure::Overloaded };
        self.fail(&failure, |ticket| ticket.deadline <= soon);
    }

    pub fn fail(&mut self, failure: &Failure, is_chosen: impl Fn(&Ticket) -> bool) {
        for ticket in self.tickets.extract_if(.., |ticket| is_chosen(ticket)) {
            ticket.answer(Err(failure.clone()));
        }
    }

    async fn read(&self, assumed_new: &[bool]) -> Result<Option<Owned>> {
        let stores = &self.queue.stores;
        let mut wanted = Wanted { is_for_sale: true, ..Wanted::default() };
        let mut adjustment_key = None;
        for (ticket, assumed_new) in self.tickets.iter().zip(assumed_new) {
            match &ticket.command {
                Command::Place(_) if *assumed_new => {}
                Command::Place(purchase) => {
                    wanted.slots.push(stores.hasher().key_range(&purchase.buyer, &purchase.key))
                }
                Command::Change(change) => wanted.orders.push(change.order),
                Command::Adjust(adjust) => adjustment_key = Some(&adjust.key),
                Command::Revise(_) | Command::EditVariant(_) => wanted.details = true,
            }
        }
        let item = &self.lane.item;
        let wanted = Arc::new(wanted);
        let owned = match adjustment_key {
            None => stores.read(item, &wanted).await?,
            Some(key) => {
                let read = |store: Arc<Store>, item: Item| async move {
                    store.adjustments().by_key(item.number, &[key]).await
                };
                stores.page_after_reading(item, &wanted, read).await?.map(|(mut owned, found)| {
                    owned.snapshot.adjustments.extend(found.into_iter().flatten().map(Arc::new));
                    owned
                })
            }
        };
        if let Some(owned) = &owned {
            self.lane.cache.lock().note_read(owned);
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
        let commands = self.tickets.iter().map(|ticket| &ticket.command);
        let decision = decide(snapshot, commands, first_id, self.queue.stores.hasher());
        // The table's CHECK would refuse this too, but as a conflict, which is tried again.
        let counters = snapshot.item.counters + decision.batch.delta;
        let lacks_units = |change: &VariantChange| {
            let variant = &snapshot.item.variants[change.number];
            variant.reserved + change.delta.reserved < 0 || variant.sold + change.delta.sold < 0
        };
        if counters.reserved < 0 || counters.sold < 0 || decision.batch.variants.iter().any(lacks_units) {
            return Err(StoreError::Corrupt("the item's counters hold fewer units than its orders".into()));
        }
        Ok(decision)
    }

    /// Answers what the snapshot settles, and keeps the other tickets for the commit.
    fn adopt(&mut self, Owned { store, snapshot }: Owned, Decision { batch, verdicts }: Decision) -> Option<Prepared> {
        let has_deferred = verdicts.contains(&Verdict::Deferred);
        let mut cache = self.lane.cache.lock();
        let decided = std::mem::replace(&mut self.tickets, Vec::with_capacity(verdicts.len()));
        self.outcomes = Vec::with_capacity(verdicts.len());
        for (ticket, verdict) in decided.into_iter().zip(verdicts) {
            if ticket.is_purchase() && matches!(verdict, Verdict::Written(_) | Verdict::Replayed(_)) {
                cache.buyers.learn(ticket.buyer_hash);
            }
            match verdict {
                Verdict::Refused(refusal) => {
                    cache.filter.note_refusal();
                    ticket.answer(Err(Failure::Refused(refusal)));
                }
                Verdict::Replayed(outcome) => {
                    ticket.answer(Ok(Success { outcome, replayed: true, store: store.name().clone() }));
                }
                Verdict::Written(outcome) => {
                    self.tickets.push(ticket);
                    self.outcomes.push(Some(outcome));
                }
                Verdict::Deferred | Verdict::Repeated => {
                    self.tickets.push(ticket);
                    self.outcomes.push(None);
                }
            }
        }
        // If the read was slow, the next round turns the late tickets away.
        let now = Instant::now();
        if batch.is_empty() || self.tickets.iter().any(|ticket| ticket.deadline <= now) {
            return None;
        }

        let contention = match self.last_error {
            Some(StoreError::Locked) => Contention::RowLocked,
            None if cache.is_sole_writer() => Contention::SoleWriter,
            _ => Contention::OtherWriters,
        };
        // A ticket may have been deferred for the units of a repeat, and must not lose them to a later one.
        let skips_repeats = cache.expects_repeats() && !has_deferred && snapshot.item.kind == ItemKind::Plain;
        Some(Prepared {
            store,
            batch: Arc::new(batch),
            options: CommitOptions { contention, skips_repeats, follows: None },
            pace: snapshot.item.placement.pace_at(snapshot.now),
            has_deferred,
        })
    }

    /// Answers the tickets that the commit has written, and returns how many they were. A repeat that it
    /// skipped stays, to be answered from the order that it repeats.
    pub fn settle(
        &mut self,
        Prepared { store, batch, options, .. }: &Prepared,
        committed: Result<Committed>,
    ) -> Result<usize> {
        if let Err(StoreError::Unknown(_)) = committed {
            for (ticket, outcome) in self.tickets.iter_mut().zip(&self.outcomes) {
                ticket.in_doubt |= outcome.is_some();
            }
        }
        let committed = committed?;
        {
            let mut cache = self.lane.cache.lock();
            cache.note_commit(&committed, &batch.variants, batch.raises_revision);
            cache.filter.note_commit(batch, committed.version);
        }
        let repeats = committed.repeats.unwrap_or_default();

        let mut writes = 0;
        for (ticket, outcome) in std::mem::take(&mut self.tickets).into_iter().zip(self.outcomes.drain(..)) {
            match outcome {
                Some(Outcome::Order(order)) if repeats.contains(&order.id) => self.tickets.push(ticket),
                Some(outcome) => {
                    writes += 1;
                    ticket.answer(Ok(Success { outcome, replayed: false, store: store.name().clone() }));
                }
                None => self.tickets.push(ticket),
            }
        }
        let metrics = &self.queue.metrics;
        let expired = batch.changed.iter().filter(|order| order.status == Status::Expired);
        metrics.orders_placed.inc_by((batch.placed.len() - repeats.len()) as u64);
        metrics.commits_overlapped.inc_by(options.follows.is_some().into());
        metrics.repeats_skipped.inc_by(repeats.len() as u64);
        metrics.holds_expired.inc_by(expired.count() as u64);
        metrics.batch_size.observe(writes as f64);
        self.lane.note_commit(writes);
        Ok(writes)
    }
}

fn is_refusal(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Refused(_))
}

/// The tickets keep their place. A migrator that has outstayed its lease is overruled.
async fn wait_for_thaw(Owned { store, snapshot }: &Owned) -> Result<()> {
    let item = &snapshot.item;
    if item.placement.lease_holds(snapshot.now) {
        tokio::time::sleep(FREEZE_POLL).await;
    } else if store.placements().apply(item.number, &item.placement.thaw()).await? {
        tracing::warn!(item = ?item.id.as_str(), "thawed an item whose migrator outstayed its lease");
    }
    Ok(())
}
