//! Whether a refusal, with the figures that it gives, was true of a committed state.

use crate::domain::{Action, Adjust, Caller, Change, Command, Purchase, Refusal, Status};
use crate::queue::simulation::auditor::{AdjustmentRecord, ItemRecord};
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
        return *refusal == Refusal::KeyReused && order.quantity != wanted;
    }
    match *refusal {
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
        Action::Refund => !matches!(status, Status::Confirmed | Status::Refunded),
        Action::Extend { .. } => status != Status::Reserved,
        Action::Expire => false,
    }
}

fn of_an_adjustment(adjust: &Adjust, refusal: &Refusal, item: &ItemRecord) -> bool {
    let wanted = AdjustmentRecord::of(adjust.change);
    if let Some(stored) = item.adjustments.get(adjust.key.as_str()) {
        return *refusal == Refusal::KeyReused && *stored != wanted;
    }
    match *refusal {
        Refusal::InsufficientStock { available } => available == item.available && available + wanted.delta < 0,
        Refusal::StockChanged { available, expected } => {
            let has_true_figures = available == item.available && Some(expected.get()) == wanted.expected;
            has_true_figures && available != expected.get()
        }
        _ => false,
    }
}
