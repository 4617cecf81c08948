//! Placing an order: replays, the sale's window, the buyer's limit and the stock.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::{Decider, Verdict};
use crate::domain::{
    Buyer, Caller, Event, Key, Order, OrderEvent, OrderId, Outcome, Phase, Purchase, Quantity, Refusal, Rules, Slot,
    Snapshot,
};

/// How often a buyer's own browser may take units and give them back.
const RETURNED_ORDERS_MAX: usize = 50;

/// One buyer's standing with the item.
#[derive(Default)]
pub(super) struct Account<'a> {
    committed: HashMap<&'a Key, &'a Arc<Order>>,
    committed_units: i64,
    returned_orders: usize,
    /// What this batch adds.
    new_orders: usize,
    new_units: i64,
}

impl<'a> Account<'a> {
    pub(super) fn of(histories: &'a [Arc<Order>]) -> HashMap<&'a Buyer, Self> {
        let mut accounts = HashMap::<_, Self>::default();
        for order in histories {
            let account = accounts.entry(&order.buyer).or_default();
            match account.committed.insert(&order.key, order) {
                None if order.status.holds_units() => account.committed_units += order.quantity.get(),
                None => account.returned_orders += 1,
                Some(_) => {}
            }
        }
        accounts
    }

    /// A buyer's first order always takes slot 0, so "this buyer is new" is guarded under any rules.
    fn take_slot(&mut self, rules: &Rules, purchase: &Purchase) -> Slot {
        let earlier = self.committed.len() + self.new_orders;
        self.new_orders += 1;
        self.new_units += purchase.quantity.get();
        if earlier == 0 || rules.per_buyer_limit.is_some() {
            Slot::Numbered(earlier as i64)
        } else {
            Slot::Keyed(purchase.key.clone())
        }
    }
}

impl<'a> Decider<'a> {
    pub(super) fn place(&mut self, purchase: &'a Purchase) -> Result<Verdict, Refusal> {
        let Snapshot { item, now, .. } = self.snapshot;
        let now = *now;
        let rules = &item.rules;
        item.check_visible_to(purchase.by())?;

        let account = self.accounts.entry(&purchase.buyer).or_default();
        if let Some(&order) = account.committed.get(&purchase.key) {
            let same = order.quantity == purchase.quantity && order.placed_reference == purchase.reference;
            return if same { Ok(Verdict::Replayed(Outcome::Order(order.clone()))) } else { Err(Refusal::KeyReused) };
        }
        if account.new_orders > 0 && self.new_keys.contains(&(&purchase.buyer, &purchase.key)) {
            return Ok(Verdict::Deferred);
        }

        match rules.phase(now) {
            Phase::NotStarted { starts_at } => return Err(Refusal::NotStarted { starts_at }),
            Phase::Ended { ends_at } => return Err(Refusal::Ended { ends_at }),
            Phase::Open => {}
        }
        let held = account.committed_units;
        let available = item.counters.available;
        fits(rules, purchase.quantity, held, available)?;
        // Each order of a buyer under a limit reads all their earlier ones, in the lane that everyone shares.
        if purchase.caller != Caller::Shop && account.returned_orders >= RETURNED_ORDERS_MAX {
            return Err(Refusal::TooManyReturned(RETURNED_ORDERS_MAX));
        }
        if rules.challenge && purchase.caller == (Caller::Buyer { passed_challenge: false }) {
            return Err(Refusal::ChallengeRequired);
        }
        if fits(rules, purchase.quantity, held + account.new_units, available + self.batch.delta.available).is_err() {
            return Ok(Verdict::Deferred);
        }

        let event = if rules.hold_seconds.is_some() { OrderEvent::Reserved } else { OrderEvent::Confirmed };
        let order = Arc::new(Order {
            id: OrderId(self.first_id.0 + self.batch.placed.len() as i64),
            buyer: purchase.buyer.clone(),
            key: purchase.key.clone(),
            slot: account.take_slot(rules, purchase),
            quantity: purchase.quantity,
            unit_price: rules.price,
            currency: rules.currency.clone(),
            placed_reference: purchase.reference.clone(),
            created_at: now,
            revision: 0,
            status: event.status(),
            confirmed_reference: None,
            updated_at: now,
            expires_at: rules.hold_seconds.map(|seconds| now + Duration::from_secs(seconds.get().unsigned_abs())),
        });
        self.new_keys.insert((&purchase.buyer, &purchase.key));
        self.batch.delta = self.batch.delta + order.effect();
        Event::append(&mut self.batch.events, event, order.id);
        self.batch.placed.push(order.clone());
        Ok(Verdict::Written(Outcome::Order(order)))
    }
}

fn fits(rules: &Rules, quantity: Quantity, held: i64, available: i64) -> Result<(), Refusal> {
    match rules.per_buyer_limit {
        Some(limit) if held + quantity.get() > limit.get() => Err(Refusal::LimitReached { limit, held }),
        _ if available == 0 => Err(Refusal::SoldOut),
        _ if available < quantity.get() => Err(Refusal::InsufficientStock { available }),
        _ => Ok(()),
    }
}
