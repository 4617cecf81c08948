//! Changing an order: confirm, cancel, extend, expire.

use std::sync::Arc;

use super::{Decider, Verdict};
use crate::domain::{Action, Change, Event, Invalid, Order, OrderEvent, Outcome, Refusal, Status, Timestamp};

impl<'a> Decider<'a> {
    pub(super) fn change(&mut self, change: &Change) -> Result<Verdict, Refusal> {
        let by = change.by.as_ref();
        self.snapshot.item.check_visible_to(by)?;
        let found = self.orders.get(&change.order).filter(|order| order.is_visible_to(by));
        let before = *found.ok_or(Refusal::NoSuchOrder)?;
        if self.changed.contains(&before.id) {
            return Ok(Verdict::Deferred);
        }
        if let Action::Refund { scope, restock } = &change.action {
            return self.refund(before, scope, *restock);
        }
        let Some(event) = event_for(before, &change.action, self.snapshot.now)? else {
            return Ok(Verdict::Replayed(Outcome::Order(before.clone())));
        };

        let mut after = Order { status: event.status(), ..self.next_revision(before) };
        match &change.action {
            Action::Confirm { reference } => {
                after.confirmed_reference = reference.clone();
                after.expires_at = None;
            }
            Action::Cancel => after.expires_at = None,
            Action::Extend { expires_at } => after.expires_at = Some(*expires_at),
            Action::Refund { .. } | Action::Expire => {}
        }
        Event::append(&mut self.batch.events, event, after.id);
        Ok(self.replace_order(before, after))
    }

    pub(super) fn next_revision(&self, order: &Order) -> Order {
        Order { revision: order.revision + 1, updated_at: self.snapshot.now, ..order.clone() }
    }

    /// Writes the order, and shifts all that counts its units.
    pub(super) fn replace_order(&mut self, before: &'a Order, after: Order) -> Verdict {
        self.changed.insert(after.id);
        self.buyers.change_order(before, &after);
        self.batch.delta = self.batch.delta + after.effect() - before.effect();
        let effects = before.effects_of_lines().zip(after.effects_of_lines());
        for (line, (old, new)) in before.lines.iter().zip(effects) {
            let variant =
                self.snapshot.item.variant(&line.variant).expect("READ checks that each line has its variant");
            self.shift_variant(variant, new - old);
        }
        let after = Arc::new(after);
        self.batch.changed.push(after.clone());
        Verdict::Written(Outcome::Order(after))
    }
}

/// The order's state machine, but for refunds. `None` means that there is nothing left to do.
fn event_for(order: &Order, action: &Action, now: Timestamp) -> Result<Option<OrderEvent>, Refusal> {
    match (order.status, action) {
        // A hold past its deadline still has its units, so a confirm that beats the expiry wins.
        (Status::Reserved, Action::Confirm { .. }) => Ok(Some(OrderEvent::Confirmed)),
        (Status::Reserved, Action::Cancel) => Ok(Some(OrderEvent::Cancelled)),
        (Status::Reserved, Action::Expire) if order.expires_at <= Some(now) => Ok(Some(OrderEvent::Expired)),
        (Status::Reserved, Action::Extend { expires_at }) if *expires_at <= now => {
            Err(Invalid(format!("expires_at: must be in the future, and it is now {now}")).into())
        }
        // Extensions may arrive out of order, so one never shortens a hold.
        (Status::Reserved, Action::Extend { expires_at }) => {
            Ok((Some(*expires_at) > order.expires_at).then_some(OrderEvent::Extended))
        }
        (Status::Confirmed, Action::Confirm { .. }) | (Status::Cancelled, Action::Cancel) | (_, Action::Expire) => {
            Ok(None)
        }
        (status, _) => Err(Refusal::OrderIs(status)),
    }
}
