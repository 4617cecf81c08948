//! Whether a refusal, with the figures that it gives, was true of a committed state.

use crate::domain::{
    Action, Adjust, Caller, Change, Command, Purchase, RefundScope, Refusal, Status, StockChange, VariantEdit,
};
use crate::queue::simulation::auditor::{ItemRecord, OrderRecord, lines_of};
use crate::queue::simulation::history::Period;

const RETURNED_ORDERS_MAX: usize = 50;

pub fn is_justified(command: &Command, refusal: &Refusal, period: &Period) -> bool {
    match command {
        Command::Place(purchase) => of_a_purchase(purchase, refusal, period),
        Command::Change(change) => of_a_change(change, refusal, period),
        Command::Adjust(adjust) => of_an_adjustment(adjust, refusal, period.item),
        Command::Revise(patch) => {
            matches!(refusal, Refusal::Invalid(_)) && !period.item.rules.patched(patch).are_valid()
        }
        Command::EditVariant(edit) => of_an_edit(edit, refusal, period.item),
    }
}

fn of_a_purchase(purchase: &Purchase, refusal: &Refusal, period: &Period) -> bool {
    let item = period.item;
    let rules = &item.rules;
    let buyer = purchase.buyer.as_str();
    let wanted = purchase.quantity.get();
    if rules.hide_item_from(purchase) {
        return *refusal == Refusal::NoSuchItem;
    }
    if let Some(order) = item.order_for(purchase) {
        return *refusal == Refusal::KeyReused && !order.has_units_of(purchase);
    }
    let lines = lines_of(&purchase.lines);
    let own_available = |variant: &str| item.own_stock(Some(variant)).map(|(available, _)| available);
    match *refusal {
        Refusal::VariantSoldOut(ref variant) => {
            lines.contains_key(variant.as_str()) && own_available(variant.as_str()) == Some(0)
        }
        Refusal::InsufficientVariantStock { ref variant, available } => {
            let is_too_few = lines.get(variant.as_str()).is_some_and(|wanted| (1..*wanted).contains(&available));
            is_too_few && own_available(variant.as_str()) == Some(available)
        }
        Refusal::Paused => rules.paused,
        Refusal::SoldOut => item.available == 0,
        Refusal::InsufficientStock { available } => available == item.available && (1..wanted).contains(&available),
        Refusal::LimitReached { limit, held } => {
            let has_true_figures = rules.limit == Some(limit.get()) && held == item.units_held_by(buyer);
            has_true_figures && held + wanted > limit.get()
        }
        Refusal::NotStarted { starts_at } => rules.starts_at == Some(starts_at) && period.from < starts_at,
        Refusal::Ended { ends_at } => rules.ends_at == Some(ends_at) && period.until >= ends_at,
        Refusal::ChallengeRequired => rules.demand_challenge_of(purchase),
        Refusal::TooManyReturned(_) => {
            let returned = item.orders_of(buyer).filter(|order| order.is_returned()).count();
            purchase.caller != Caller::Shop && returned >= RETURNED_ORDERS_MAX
        }
        _ => false,
    }
}

fn of_a_change(change: &Change, refusal: &Refusal, period: &Period) -> bool {
    let rules = &period.item.rules;
    if change.by.is_some() && !rules.public {
        return *refusal == Refusal::NoSuchItem;
    }
    let Some(order) = period.item.order(change.order.0).filter(|order| rules.let_reach(change, order)) else {
        return *refusal == Refusal::NoSuchOrder;
    };
    match (refusal, &change.action) {
        (_, Action::Refund { .. }) if !forbids(order.status, &change.action) => {
            of_a_refund(&change.action, refusal, order)
        }
        (Refusal::OrderIs(status), action) => *status == order.status && forbids(order.status, action),
        (Refusal::Invalid(_), Action::Extend { expires_at }) => *expires_at <= period.until,
        _ => false,
    }
}

/// An action that has been done already is a success, and so is an expiry that has nothing to do.
fn forbids(status: Status, action: &Action) -> bool {
    match action {
        Action::Confirm { .. } => !matches!(status, Status::Reserved | Status::Confirmed),
        Action::Cancel => !matches!(status, Status::Reserved | Status::Cancelled),
        Action::Refund { .. } => !matches!(status, Status::Confirmed | Status::Refunded),
        Action::Extend { .. } => status != Status::Reserved,
        Action::Expire => false,
    }
}

fn of_a_refund(action: &Action, refusal: &Refusal, order: &OrderRecord) -> bool {
    let Action::Refund { scope, restock } = action else { return false };
    let RefundScope::Part(part) = scope else {
        let ended_otherwise =
            order.status == Status::Refunded && order.refunds.last().is_some_and(|last| last.restock != *restock);
        return *refusal == Refusal::OrderIs(Status::Refunded) && ended_otherwise;
    };
    if let Some(earlier) = order.refunds.iter().find(|earlier| earlier.key.as_deref() == Some(part.key.as_str())) {
        return *refusal == Refusal::KeyReused && !earlier.is_asked_by(action);
    }
    let Refusal::TooManyRefunded { left } = *refusal else { return false };
    let lines = part.lines.iter().map(|line| (Some(line.variant.as_str()), line.quantity));
    lines.chain([(None, part.quantity)]).any(|(variant, wanted)| left == order.left(variant) && left < wanted.get())
}

fn of_an_adjustment(adjust: &Adjust, refusal: &Refusal, item: &ItemRecord) -> bool {
    if let Some(stored) = item.adjustments.get(adjust.key.as_str()) {
        return *refusal == Refusal::KeyReused && !stored.is_asked_by(adjust);
    }
    let Some((available, reserved)) = item.own_stock(adjust.variant.as_ref().map(|id| id.as_str())) else {
        return matches!(refusal, Refusal::Invalid(_));
    };
    let too_few = match adjust.variant.clone() {
        Some(variant) => Refusal::InsufficientVariantStock { variant, available },
        None => Refusal::InsufficientStock { available },
    };
    match adjust.change {
        StockChange::By(delta) => *refusal == too_few && available + delta.get() < 0,
        StockChange::OnHand(on_hand) => {
            *refusal == Refusal::MoreReserved { variant: adjust.variant.clone(), reserved } && on_hand.get() < reserved
        }
        StockChange::To { expected, .. } => {
            *refusal == Refusal::StockChanged { available, expected } && available != expected.get()
        }
    }
}

fn of_an_edit(edit: &VariantEdit, refusal: &Refusal, item: &ItemRecord) -> bool {
    match (edit, refusal) {
        (VariantEdit::Add(new), Refusal::VariantExists) => item.variants.contains_key(new.id.as_str()),
        (VariantEdit::Add(new), Refusal::Invalid(_)) => {
            item.variants.is_empty() || (new.stock.is_none() && !item.has_own_stock)
        }
        (VariantEdit::Revise { id, .. }, Refusal::NoSuchVariant) => !item.variants.contains_key(id.as_str()),
        _ => false,
    }
}
