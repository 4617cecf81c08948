//! The one place where the rules live: `(snapshot, commands) -> (writes, answers)`.
//!
//! A refusal rests on the snapshot alone. A command that fails only because of this batch's own
//! uncommitted writes is deferred, since those writes may yet roll back.

mod adjust;
mod buyers;
mod change;
mod purchase;
mod refund;
mod revise;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{
    Adjustment, Command, Counters, Details, Event, InvalidField, Item, ItemNumber, Order, OrderId, Outcome, Refusal,
    SlotHasher, Standing, Stock, Timestamp, Variant, VariantId,
};
use buyers::Buyers;

/// Committed state, as one statement saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub item: Item,
    /// The owning database's clock.
    pub now: Timestamp,
    /// Empty unless asked for.
    pub details: Details,
    /// For each purchase in question, the orders in its buyer's first range of slots and in its key's.
    pub in_slots: Vec<Arc<Order>>,
    /// Those of the buyers whose first order is in `in_slots`, each once.
    pub standings: Vec<Standing>,
    /// The orders asked for by id.
    pub orders: Vec<Arc<Order>>,
    /// The adjustments with a key in question.
    pub adjustments: Vec<Arc<Adjustment>>,
}

impl Snapshot {
    pub fn of(item: Item, now: Timestamp) -> Self {
        Self {
            item,
            now,
            details: Details::default(),
            in_slots: vec![],
            standings: vec![],
            orders: vec![],
            adjustments: vec![],
        }
    }
}

/// What to write, all or nothing, and what must still be true for it to be right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub item: ItemNumber,
    pub rules_revision: i64,
    pub now: Timestamp,
    pub delta: Counters,
    /// What the item's `available` must be before.
    pub expected: Option<Stock>,
    /// Whether it raises the rules' revision, which fails every batch that was decided before it.
    pub raises_revision: bool,
    pub variants: Vec<VariantChange>,
    /// Their ids are consecutive. They share their `unit_price`, status and times.
    pub placed: Vec<Arc<Order>>,
    /// Each is one revision past the row that it replaces.
    pub changed: Vec<Arc<Order>>,
    pub standings: Vec<StandingChange>,
    pub adjustments: Vec<Arc<Adjustment>>,
    pub revised: Option<Arc<(Item, Details)>>,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StandingChange {
    /// What to add to the buyer's standing.
    pub by: Standing,
    /// The most that the standing may hold afterwards. Like the guard on the stock, this commutes.
    pub held_max: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VariantChange {
    pub number: usize,
    pub delta: Counters,
    /// What the variant's `available` must be before.
    pub expected: Option<Stock>,
}

impl Batch {
    pub fn new_ids(&self) -> Option<RangeInclusive<OrderId>> {
        Some(self.placed.first()?.id..=self.placed.last()?.id)
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Refused(Refusal),
    /// The snapshot already holds what was asked for.
    Replayed(Outcome),
    /// The answer, once the batch has committed.
    Written(Outcome),
    /// To be decided again after this batch, from a new snapshot.
    Deferred,
    /// The same, for a purchase with the buyer and key of an order in this batch. It will take no stock.
    Repeated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub batch: Batch,
    /// One for each command, in order.
    pub verdicts: Vec<Verdict>,
}

/// Decides `commands` in order. New orders take consecutive ids from `first_id`.
pub fn decide<'a>(
    snapshot: &'a Snapshot,
    commands: impl ExactSizeIterator<Item = &'a Command>,
    first_id: OrderId,
    hasher: &'a SlotHasher,
) -> Decision {
    let item = &snapshot.item;
    let mut decider = Decider {
        snapshot,
        first_id,
        hasher,
        buyers: Buyers::of(snapshot, hasher, commands.len()),
        orders: snapshot.orders.iter().map(|order| (order.id, order)).collect(),
        changed: HashSet::default(),
        is_closed: false,
        batch: Batch {
            item: item.number,
            rules_revision: item.rules_revision,
            now: snapshot.now,
            delta: Counters::default(),
            expected: None,
            raises_revision: false,
            variants: (0..item.variants.len()).map(|number| VariantChange { number, ..Default::default() }).collect(),
            placed: vec![],
            changed: vec![],
            standings: vec![],
            adjustments: vec![],
            revised: None,
            events: vec![],
        },
    };
    let verdicts = commands.map(|command| decider.decide(command).unwrap_or_else(Verdict::Refused)).collect();
    assert!(item.counters.available + decider.batch.delta.available >= 0, "a batch took more than was available");
    decider.batch.variants.retain(|change| change.delta != Counters::default() || change.expected.is_some());
    Decision { batch: Batch { standings: decider.buyers.into_standing_changes(), ..decider.batch }, verdicts }
}

struct Decider<'a> {
    snapshot: &'a Snapshot,
    first_id: OrderId,
    hasher: &'a SlotHasher,
    buyers: Buyers<'a>,
    orders: HashMap<OrderId, &'a Arc<Order>>,
    changed: HashSet<OrderId>,
    /// Stock and rules change in a batch of their own, so that nothing is decided across them.
    is_closed: bool,
    /// Until it is done, it has a change for every variant.
    batch: Batch,
}

impl<'a> Decider<'a> {
    fn decide(&mut self, command: &'a Command) -> Result<Verdict, Refusal> {
        match command {
            _ if self.is_closed => Ok(Verdict::Deferred),
            Command::Place(purchase) => self.place(purchase),
            Command::Change(change) => self.change(change),
            _ if !self.batch.is_empty() => Ok(Verdict::Deferred),
            Command::Adjust(adjust) => self.adjust(adjust),
            Command::Revise(patch) => self.revise(patch),
            Command::EditVariant(edit) => self.edit_variant(edit),
        }
    }

    fn variant(&self, id: &VariantId) -> Result<&'a Variant, Refusal> {
        let unknown = || InvalidField::new("variant", format!("the item has none with the id {:?}", id.as_str()));
        Ok(self.snapshot.item.variant(id).ok_or_else(unknown)?)
    }

    fn shift_variant(&mut self, variant: &Variant, delta: Counters) {
        let change = &mut self.batch.variants[variant.number];
        change.delta = change.delta + delta;
    }
}
