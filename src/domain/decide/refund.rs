//! Refunding an order, or a part of it.
//!
//! An order's refunds are kept in its own row, so the guard on its revision covers their keys and their sum.

use std::sync::Arc;

use super::{Decider, Verdict};
use crate::domain::{
    Counters, Event, InvalidField, ItemKind, Key, Order, OrderEvent, Outcome, Refund, RefundPart, RefundScope, Refusal,
    SlotHasher, Status, VariantUnits,
};

/// An order's row must stay small. What is left after these can still be refunded at once.
const PARTIAL_REFUNDS_MAX: usize = 100;
/// A refund can make one for each of its variants. Past this many, it waits for the next batch.
const WRITE_OFFS_PER_BATCH: usize = 1000;

impl<'a> Decider<'a> {
    pub(super) fn refund(
        &mut self,
        before: &'a Arc<Order>,
        scope: &RefundScope,
        restock: bool,
    ) -> Result<Verdict, Refusal> {
        if !matches!(before.status, Status::Confirmed | Status::Refunded) {
            return Err(Refusal::OrderIs(before.status));
        }
        let refund = match scope {
            RefundScope::Part(part) => refund_of_part(before, part, restock, self.hasher)?,
            RefundScope::Rest(Some(key)) if refund_with(key, before, self.hasher).is_some() => {
                return Err(Refusal::KeyReused);
            }
            RefundScope::Rest(_) => refund_of_the_rest(before, restock)?,
        };
        let Some(refund) = refund else { return Ok(Verdict::Replayed(Outcome::Order(before.clone()))) };
        if self.batch.adjustments.len() >= WRITE_OFFS_PER_BATCH {
            return Ok(Verdict::Deferred);
        }

        let mut after = self.next_revision(before);
        after.refunds.push(refund.clone());
        if refund.quantity.get() == before.units_held() {
            after.status = Status::Refunded;
            Event::append(&mut self.batch.events, OrderEvent::Refunded, before.id);
        } else {
            self.batch.events.push(Event::PartlyRefunded(before.id.0, before.refunds.len()));
        }
        if !restock {
            self.write_off(before, &refund);
        }
        Ok(self.replace_order(before, after))
    }

    /// Takes the refunded units out of every stock that has just got them back.
    fn write_off(&mut self, before: &Order, refund: &Refund) {
        let item = &self.snapshot.item;
        let name = format!("refund/{}/{}", before.id, before.refunds.len() + 1);
        if item.kind != ItemKind::Variants {
            self.record_adjustment(self.own_adjustment(&name, None, -refund.quantity.get()), true);
        }
        for line in &refund.lines {
            let Some(variant) = item.variant(&line.variant).filter(|variant| variant.available.is_some()) else {
                continue;
            };
            let delta = -line.quantity.get();
            self.shift_variant(variant, Counters::available(delta));
            self.record_adjustment(
                self.own_adjustment(&format!("{name}/{}", variant.number), Some(&variant.id), delta),
                true,
            );
        }
    }
}

fn refund_with<'a>(key: &Key, order: &'a Order, hasher: &SlotHasher) -> Option<&'a Refund> {
    let erased = hasher.erased_key(order.id, key);
    order.refunds.iter().find(|refund| refund.key.as_ref().is_some_and(|stored| stored == key || *stored == erased))
}

/// `None` if it has been made already.
fn refund_of_the_rest(order: &Order, restock: bool) -> Result<Option<Refund>, Refusal> {
    let Ok(quantity) = order.units_held().try_into() else {
        let was_restocked = order.refunds.last().is_none_or(|last| last.restock);
        return if was_restocked == restock { Ok(None) } else { Err(Refusal::OrderIs(Status::Refunded)) };
    };
    let mut lines = vec![];
    for (line, refunded) in order.lines_and_refunded() {
        if let Ok(quantity) = (line.quantity.get() - refunded).try_into() {
            lines.push(VariantUnits { variant: line.variant.clone(), quantity });
        }
    }
    Ok(Some(Refund { key: None, quantity, lines, restock }))
}

/// `None` if it has been made already.
fn refund_of_part(
    order: &Order,
    part: &RefundPart,
    restock: bool,
    hasher: &SlotHasher,
) -> Result<Option<Refund>, Refusal> {
    let RefundPart { key, quantity, .. } = part;
    let lines = match (&part.lines[..], &order.lines[..]) {
        ([], [only]) => vec![VariantUnits { variant: only.variant.clone(), quantity: *quantity }],
        _ => part.lines.clone(),
    };
    if let Some(earlier) = refund_with(key, order, hasher) {
        let has_same_units = earlier.quantity == *quantity && VariantUnits::are_the_same(&earlier.lines, &lines);
        return if has_same_units && earlier.restock == restock { Ok(None) } else { Err(Refusal::KeyReused) };
    }

    let ordered: Vec<_> = order.lines_and_refunded().collect();
    for units in &lines {
        let not_ordered = || InvalidField::new("lines", format!("the order has no {:?}", units.variant.as_str()));
        let (line, refunded) =
            ordered.iter().find(|(line, _)| line.variant == units.variant).ok_or_else(not_ordered)?;
        let left = line.quantity.get() - refunded;
        if units.quantity.get() > left {
            return Err(Refusal::TooManyRefunded { left });
        }
    }
    let left = order.units_held();
    if quantity.get() > left {
        return Err(Refusal::TooManyRefunded { left });
    }
    if lines.is_empty() && !order.lines.is_empty() {
        return Err(InvalidField::new("lines", "is required, since the order has several variants").into());
    }
    if quantity.get() < left && order.refunds.len() >= PARTIAL_REFUNDS_MAX {
        let reason = format!("has had {PARTIAL_REFUNDS_MAX} partial refunds, and only all that is left can follow");
        return Err(InvalidField::new("order", reason).into());
    }
    Ok(Some(Refund { key: Some(key.clone()), quantity: *quantity, lines, restock }))
}
