//! Placing an order: replays, the sale's window, the buyer's limit and the stock.

use std::sync::Arc;
use std::time::Duration;

use super::{Decider, Verdict};
use crate::domain::{
    Caller, Event, InvalidField, Item, ItemKind, Line, Order, OrderEvent, OrderId, Outcome, Purchase, Quantity,
    Refusal, Snapshot, Variant,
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
            let replay = Verdict::Replayed(Outcome::Order(order.clone()));
            return if is_order_of(purchase, order, item) { Ok(replay) } else { Err(Refusal::KeyReused) };
        }
        let account = self.buyers.account(&purchase.buyer);
        if self.buyers.is_repeat(&account, purchase) {
            return Ok(Verdict::Repeated);
        }

        let wanted = self.variants_of(purchase)?;
        rules.check_open(now)?;
        check_limit(rules.per_buyer_limit, account.committed_units, purchase.quantity)?;
        check_stock(item, purchase.quantity, &wanted)?;
        if purchase.caller != Caller::Shop && account.returned_orders >= RETURNED_ORDERS_MAX as i64 {
            return Err(Refusal::TooManyReturned(RETURNED_ORDERS_MAX));
        }
        if rules.challenge && purchase.caller == (Caller::Buyer { passed_challenge: false }) {
            return Err(Refusal::ChallengeRequired);
        }
        let held = account.committed_units + account.new_units;
        let is_within_limit = check_limit(rules.per_buyer_limit, held, purchase.quantity).is_ok();
        if !is_within_limit || !self.has_left(purchase.quantity, &wanted) {
            return Ok(Verdict::Deferred);
        }

        let event = if rules.hold_seconds.is_some() { OrderEvent::Reserved } else { OrderEvent::Confirmed };
        let line = |&(variant, quantity): &(&Variant, Quantity)| Line {
            variant: variant.id.clone(),
            quantity,
            unit_price: item.price_of(variant),
        };
        let order = Arc::new(Order {
            id: OrderId(self.first_id.0 + self.batch.placed.len() as i64),
            buyer: purchase.buyer.clone(),
            key: purchase.key.clone(),
            slot: self.buyers.add_order(purchase, rules.per_buyer_limit),
            quantity: purchase.quantity,
            lines: wanted.iter().map(line).collect(),
            unit_price: if wanted.is_empty() { rules.price } else { None },
            currency: rules.currency.clone(),
            placed_reference: purchase.reference.clone(),
            created_at: now,
            revision: 0,
            status: event.status(),
            confirmed_reference: None,
            updated_at: now,
            expires_at: rules.hold_seconds.map(|seconds| now + Duration::from_secs(seconds.get().unsigned_abs())),
            refunds: vec![],
        });
        self.batch.delta = self.batch.delta + order.effect();
        for ((variant, _), effect) in wanted.iter().zip(order.effects_of_lines()) {
            self.shift_variant(variant, effect);
        }
        Event::append(&mut self.batch.events, event, order.id);
        self.batch.placed.push(order.clone());
        Ok(Verdict::Written(Outcome::Order(order)))
    }

    /// Empty for an item without variants.
    fn variants_of(&self, purchase: &Purchase) -> Result<Vec<(&'a Variant, Quantity)>, Refusal> {
        match (&purchase.lines[..], &self.snapshot.item.variants[..]) {
            ([], []) => Ok(vec![]),
            ([], [only]) => Ok(vec![(only, purchase.quantity)]),
            ([], _) => Err(InvalidField::new("variant", "is required, since the item has several").into()),
            (lines, _) => lines.iter().map(|line| Ok((self.variant(&line.variant)?, line.quantity))).collect(),
        }
    }

    /// Whether the batch so far leaves enough.
    fn has_left(&self, quantity: Quantity, wanted: &[(&Variant, Quantity)]) -> bool {
        let variant_has_left = |(variant, quantity): &(&Variant, Quantity)| {
            let delta = self.batch.variants[variant.number].delta;
            variant.available.is_none_or(|available| available + delta.available >= quantity.get())
        };
        let available = self.snapshot.item.counters.available + self.batch.delta.available;
        available >= quantity.get() && wanted.iter().all(variant_has_left)
    }
}

fn is_order_of(purchase: &Purchase, order: &Order, item: &Item) -> bool {
    let has_its_lines = if purchase.lines.is_empty() {
        // The item had only its first variant then, or none.
        order.lines.iter().all(|line| item.variants.first().is_some_and(|first| first.id == line.variant))
    } else {
        let is_wanted = |line: &Line| {
            purchase.lines.iter().any(|wanted| wanted.variant == line.variant && wanted.quantity == line.quantity)
        };
        order.lines.len() == purchase.lines.len() && order.lines.iter().all(is_wanted)
    };
    has_its_lines && order.quantity == purchase.quantity && order.placed_reference == purchase.reference
}

fn check_limit(limit: Option<Quantity>, held: i64, quantity: Quantity) -> Result<(), Refusal> {
    match limit {
        Some(limit) if held + quantity.get() > limit.get() => Err(Refusal::LimitReached { limit, held }),
        _ => Ok(()),
    }
}

fn check_stock(item: &Item, quantity: Quantity, wanted: &[(&Variant, Quantity)]) -> Result<(), Refusal> {
    let available = item.counters.available;
    if available == 0 && item.kind != ItemKind::Variants {
        return Err(Refusal::SoldOut);
    }
    for (variant, quantity) in wanted {
        match variant.available {
            Some(0) => return Err(Refusal::VariantSoldOut(variant.id.clone())),
            Some(available) if available < quantity.get() => {
                return Err(Refusal::InsufficientVariantStock { variant: variant.id.clone(), available });
            }
            _ => {}
        }
    }
    if available < quantity.get() {
        return Err(Refusal::InsufficientStock { available });
    }
    Ok(())
}
