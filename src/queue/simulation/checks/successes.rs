//! Whether a success was true of a committed state: what the client was shown is stored, and is what it asked for.

use crate::domain::{Action, Change, Command, Order, Outcome, Purchase, Refund, RefundScope, Rules, Status};
use crate::queue::simulation::auditor::{OrderRecord, RefundRecord, RuleRecord, lines_of};
use crate::queue::simulation::history::Period;

pub fn is_stored(command: &Command, outcome: &Outcome, period: &Period) -> bool {
    let item = period.item;
    match (command, outcome) {
        (Command::Place(purchase), Outcome::Order(order)) => {
            let shown = order_record(order);
            item.order(shown.id) == Some(&shown) && fulfils_purchase(&shown, purchase, &item.rules)
        }
        (Command::Change(change), Outcome::Order(order)) => {
            let shown = order_record(order);
            item.order(change.order.0) == Some(&shown) && fulfils_change(&shown, change, period)
        }
        (Command::Adjust(adjust), Outcome::Adjustment(shown)) => {
            let stored = item.adjustments.get(adjust.key.as_str());
            shown.key == adjust.key
                && stored.is_some_and(|stored| stored.is_asked_by(adjust) && stored.delta == shown.delta.get())
        }
        (Command::Revise(patch), Outcome::Revised(revised)) => {
            let (shown, _details) = revised.as_ref();
            rule_record(&shown.rules) == item.rules && item.rules.patched(patch) == item.rules
        }
        (Command::EditVariant(edit), Outcome::Revised(_)) => item.shows(edit),
        _ => false,
    }
}

fn fulfils_purchase(order: &OrderRecord, purchase: &Purchase, rules: &RuleRecord) -> bool {
    let is_as_asked = order.has_name_of(purchase) && order.has_units_of(purchase);
    is_as_asked && !rules.hide_item_from(purchase)
}

fn fulfils_change(order: &OrderRecord, change: &Change, period: &Period) -> bool {
    let is_done = match change.action {
        Action::Confirm { .. } => order.status == Status::Confirmed,
        Action::Cancel => order.status == Status::Cancelled,
        Action::Refund { scope: RefundScope::Part(_), .. } => {
            order.refunds.iter().any(|refund| refund.is_asked_by(&change.action))
        }
        Action::Refund { restock, .. } => {
            order.status == Status::Refunded && order.refunds.last().is_some_and(|last| last.restock == restock)
        }
        Action::Extend { expires_at } => order.status == Status::Reserved && order.expires_at >= Some(expires_at),
        // It may leave a hold alone only while that is not due.
        Action::Expire => order.status != Status::Reserved || order.expires_at > Some(period.from),
    };
    is_done && period.item.rules.let_reach(change, order)
}

fn order_record(order: &Order) -> OrderRecord {
    OrderRecord {
        id: order.id.0,
        buyer: order.buyer.to_string(),
        key: order.key.to_string(),
        quantity: order.quantity.get(),
        unit_price: order.unit_price.map(|price| price.get()),
        created_at: order.created_at,
        status: order.status,
        expires_at: order.expires_at,
        lines: order.lines.iter().map(|line| (line.variant.to_string(), line.quantity.get())).collect(),
        line_prices: order
            .lines
            .iter()
            .map(|line| (line.variant.to_string(), line.unit_price.map(|price| price.get())))
            .collect(),
        refunds: order.refunds.iter().map(refund_record).collect(),
    }
}

fn refund_record(Refund { key, quantity, lines, restock }: &Refund) -> RefundRecord {
    RefundRecord {
        key: key.as_ref().map(ToString::to_string),
        quantity: quantity.get(),
        lines: lines_of(lines),
        restock: *restock,
    }
}

fn rule_record(rules: &Rules) -> RuleRecord {
    RuleRecord {
        price: rules.price.map(|price| price.get()),
        limit: rules.per_buyer_limit.map(|limit| limit.get()),
        starts_at: rules.starts_at,
        ends_at: rules.ends_at,
        hold_seconds: rules.hold_seconds.map(|hold| hold.get()),
        public: rules.public,
        challenge: rules.challenge,
        paused: rules.paused,
    }
}
