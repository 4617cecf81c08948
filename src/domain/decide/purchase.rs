//! Placing an order: replays, the sale's window, the buyer's limit and the stock.

use std::sync::Arc;
use std::time::Duration;

use super::{Decider, Verdict};
use crate::domain::{
    Caller, Event, Order, OrderEvent, OrderId, Outcome, Phase, Purchase, Quantity, Refusal, Rules, Snapshot,
};

/// How often a buyer's own browser may take units and give them back, which keeps them from others unpaid.
const RETURNED_ORDERS_MAX: usize = 50;

impl<'a> Decider<'a> {
    pub(super) fn place(&mut self, purchase: &'a Purchase) -> Result<Verdict, Refusal> {
        let Snapshot { item, now, .. } = self.snapshot;
        let now = *now;
        let rules = &item.rules;
        item.check_visible_to(purchase.by())?;

        if let Some(order) = self.buyers.committed_order(purchase) {
            let same = order.quantity == purchase.quantity && order.placed_reference == purchase.reference;
            return if same { Ok(Verdict::Replayed(Outcome::Order(order.clone()))) } else { Err(Refusal::KeyReused) };
        }
        let account = self.buyers.account(&purchase.buyer);
        if self.buyers.is_repeat(&account, purchase) {
            return Ok(Verdict::Repeated);
        }

        match rules.phase(now) {
            Phase::NotStarted { starts_at } => return Err(Refusal::NotStarted { starts_at }),
            Phase::Ended { ends_at } => return Err(Refusal::Ended { ends_at }),
            Phase::Open => {}
        }
        let held = account.committed_units;
        let available = item.counters.available;
        fits(rules, purchase.quantity, held, available)?;
        if purchase.caller != Caller::Shop && account.returned_orders >= RETURNED_ORDERS_MAX as i64 {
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
            slot: self.buyers.add_order(purchase, rules.per_buyer_limit),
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
