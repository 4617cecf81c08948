//! Changing an order: confirm, cancel, refund, extend, expire.

use std::sync::Arc;

use super::{Decider, Verdict};
use crate::domain::{Action, Change, Event, Invalid, Order, OrderEvent, Outcome, Refusal, Status, Timestamp};

impl Decider<'_> {
    pub(super) fn change(&mut self, change: &Change) -> Result<Verdict, Refusal> {
        let by = change.by.as_ref();
        self.snapshot.item.check_visible_to(by)?;
        let found = self.orders.get(&change.order).filter(|order| order.is_visible_to(by));
        let before = *found.ok_or(Refusal::NoSuchOrder)?;
        if self.changed.contains(&before.id) {
            return Ok(Verdict::Deferred);
        }
        let now = self.snapshot.now;
        let Some(event) = event_for(before, &change.action, now)? else {
            return Ok(Verdict::Replayed(Outcome::Order(before.clone())));
        };

        let mut after =
            Order { revision: before.revision + 1, status: event.status(), updated_at: now, ..Order::clone(before) };
        match &change.action {
            Action::Confirm { reference } => {
                after.confirmed_reference = reference.clone();
                after.expires_at = None;
            }
            Action::Cancel => after.expires_at = None,
            Action::Extend { expires_at } => after.expires_at = Some(*expires_at),
            Action::Refund | Action::Expire => {}
        }
        let after = Arc::new(after);
        self.changed.insert(after.id);
        if !after.status.holds_units() {
            self.buyers.return_order(before);
        }
        self.batch.delta = self.batch.delta + after.effect() - before.effect();
        Event::append(&mut self.batch.events, event, after.id);
        self.batch.changed.push(after.clone());
        Ok(Verdict::Written(Outcome::Order(after)))
    }
}

/// The order's state machine. `None` means that there is nothing left to do.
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
        (Status::Confirmed, Action::Refund) => Ok(Some(OrderEvent::Refunded)),
        (Status::Confirmed, Action::Confirm { .. })
        | (Status::Cancelled, Action::Cancel)
        | (Status::Refunded, Action::Refund)
        | (_, Action::Expire) => Ok(None),
        (status, _) => Err(Refusal::OrderIs(status)),
    }
}
