//! Each commit must keep the item's rules, and each of its writes must be one that a client asked for.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use crate::domain::{Action, Command, Refusal, Status, Timestamp};
use crate::queue::Failure;
use crate::queue::simulation::auditor::{AdjustmentRecord, ItemRecord, OrderRecord, RefundRecord};
use crate::queue::simulation::history::{DatabaseState, RunHistory, SentRequest};
use crate::queue::simulation::scenario::ITEMS;

/// How long after it was decided a write may be committed.
const COMMIT_DELAY_MAX: Duration = Duration::from_secs(2);
/// A lane that skips its READ counts the store's time from when the last reading arrived. So it is behind
/// by that reading's way back and, if it was for an adjustment, by two more round trips. That makes
/// five messages, each of which takes up to 4 ms on the simulated network.
const LANE_CLOCK_LAG_MAX: Duration = Duration::from_millis(5 * 4);

pub fn check(history: &RunHistory) -> Vec<String> {
    let mut findings = vec![];
    for item in ITEMS {
        let requests: Vec<_> = history.requests.iter().filter(|request| request.item == item).collect();
        for state in 1..history.states.len() {
            let mut commit = CommitCheck {
                item,
                state,
                earlier_states: &history.states[..state],
                committed_at: history.states[state].committed_at,
                before: &history.states[state - 1].items[item],
                after: &history.states[state].items[item],
                requests: &requests,
                findings: vec![],
            };
            commit.check_counters();
            commit.check_orders();
            commit.check_adjustments();
            commit.check_variants();
            commit.check_rules();
            findings.extend(commit.findings.iter().map(|finding| format!("commit {state} of {item}: {finding}")));
        }
    }
    findings
}

struct CommitCheck<'a> {
    item: &'static str,
    /// The position of the state that the commit made.
    state: usize,
    earlier_states: &'a [DatabaseState],
    committed_at: Timestamp,
    before: &'a ItemRecord,
    after: &'a ItemRecord,
    /// All of the item's.
    requests: &'a [&'a SentRequest],
    findings: Vec<String>,
}

impl CommitCheck<'_> {
    fn require(&mut self, holds: bool, finding: &str, evidence: impl Debug) {
        if !holds {
            self.findings.push(format!("{finding}: {evidence:?}"));
        }
    }

    fn require_request(&mut self, write: impl Debug, asks_for_it: impl Fn(&SentRequest) -> bool) {
        let is_asked_for =
            self.requests.iter().any(|request| may_have_written(request, self.state) && asks_for_it(request));
        self.require(
            is_asked_for,
            "promise 4: a write that nobody may ask for, or whose client was turned away",
            write,
        );
    }

    fn check_counters(&mut self) {
        let item = self.after;
        self.check_counters_of(None, Some(item.first_stock), (Some(item.available), item.reserved, item.sold));
        for (id, variant) in &item.variants {
            self.check_counters_of(Some(id), variant.first_stock, (variant.available, variant.reserved, variant.sold));
        }
    }

    /// Of a variant or, for `None`, of the item.
    fn check_counters_of(
        &mut self,
        variant: Option<&str>,
        first_stock: Option<i64>,
        counters: (Option<i64>, i64, i64),
    ) {
        let item = self.after;
        let units = |status| {
            item.orders.iter().filter(|order| order.status == status).map(|order| order.left(variant)).sum::<i64>()
        };
        let reserved = units(Status::Reserved);
        let sold = units(Status::Confirmed);
        let is_a_sum = variant.is_none() && !item.has_own_stock;
        let adjustments =
            item.adjustments.iter().filter(|(_, adjustment)| is_a_sum || adjustment.variant.as_deref() == variant);
        let adjusted: i64 = adjustments.clone().map(|(_, adjustment)| adjustment.delta).sum();
        let expected = (first_stock.map(|first| first + adjusted - reserved - sold), reserved, sold);
        self.require(
            counters == expected,
            "promise 1: the counters do not match the rows",
            (variant, counters, expected),
        );
        self.require(counters.0.is_none_or(|available| available >= 0), "promise 1: oversold", (variant, counters));

        let refunds = item.orders.iter().flat_map(|order| &order.refunds);
        let not_restocked: i64 = refunds.filter(|refund| !refund.restock).map(|refund| refund.units(variant)).sum();
        let write_offs = adjustments.filter(|(key, _)| key.starts_with("hotrow/refund/"));
        let written_off: i64 = write_offs.map(|(_, adjustment)| -adjustment.delta).sum();
        let is_right = first_stock.is_none() || written_off == not_restocked;
        self.require(is_right, "a refund restocked the wrong units", (variant, written_off, not_restocked));
    }

    fn check_orders(&mut self) {
        // An order keeps its position from state to state, and new ones come last.
        for (position, old) in self.before.orders.iter().enumerate() {
            match self.after.orders.get(position) {
                Some(new) if Arc::ptr_eq(old, new) => {}
                Some(new) if new.id == old.id => self.check_changed_order(old, new),
                _ => return self.require(false, "promise 2: an order vanished", old),
            }
        }
        for order in &self.after.orders[self.before.orders.len()..] {
            self.check_new_order(order);
        }
    }

    fn check_new_order(&mut self, order: &OrderRecord) {
        let rules = self.before.rules;
        let with_its_key = self.after.orders_of(&order.buyer).filter(|other| other.key == order.key).count();
        self.require(with_its_key == 1, "promise 3: one key has two orders", order);

        let evidence = (order, rules);
        let is_within_limit = rules.limit.is_none_or(|limit| self.after.units_held_by(&order.buyer) <= limit);
        self.require(is_within_limit, "an order is over the limit", evidence);
        let variants = &self.before.variants;
        let lines_have_their_prices =
            order.line_prices.iter().all(|(id, price)| *price == variants[id].price.or(rules.price));
        let unit_price = if variants.is_empty() { rules.price } else { None };
        self.require(
            order.unit_price == unit_price && lines_have_their_prices,
            "an order has the wrong price",
            evidence,
        );
        self.require(!rules.paused, "an order was placed during a pause", evidence);

        let created_at = order.created_at;
        let is_recent = created_at <= self.committed_at && self.committed_at < created_at + COMMIT_DELAY_MAX;
        self.require(is_recent, "an order's time is not that of its commit", (order, self.committed_at));
        self.require(rules.starts_at.is_none_or(|start| start <= created_at), "an order precedes the sale", evidence);
        self.require(rules.ends_at.is_none_or(|end| created_at < end), "an order follows the sale", evidence);

        let deadline = rules.hold_seconds.map(|seconds| Timestamp(created_at.0 + seconds * 1_000_000));
        let status = if deadline.is_some() { Status::Reserved } else { Status::Confirmed };
        self.require(order.status == status && order.expires_at == deadline, "an order has the wrong hold", evidence);

        self.require_request(order, |request| {
            let Command::Place(purchase) = &request.command else { return false };
            let is_as_asked = order.has_name_of(purchase) && order.has_units_of(purchase);
            let is_allowed = !rules.hide_item_from(purchase) && !rules.demand_challenge_of(purchase);
            let came_in_time = request.sent.time <= created_at + LANE_CLOCK_LAG_MAX;
            let came_before_the_end = rules.ends_at.is_none_or(|end| request.sent.time < end);
            is_as_asked && is_allowed && came_in_time && came_before_the_end
        });
    }

    fn check_changed_order(&mut self, old: &OrderRecord, new: &OrderRecord) {
        use Status::*;

        let evidence = [old, new];
        let mut permitted = OrderRecord { status: new.status, expires_at: new.expires_at, ..old.clone() };
        let is_refund = old.status == Confirmed && matches!(new.status, Confirmed | Refunded);
        if is_refund {
            permitted.refunds.extend(new.refunds.last().cloned());
        }
        self.require(*new == permitted, "an order's terms changed", evidence);
        if is_refund {
            return self.check_refund(new);
        }

        let action = match (old.status, new.status) {
            (Reserved, Confirmed) => Action::Confirm { reference: None },
            (Reserved, Cancelled) => Action::Cancel,
            (Reserved, Expired) => {
                let was_due = old.expires_at.is_some_and(|deadline| deadline <= self.committed_at);
                self.require(was_due, "a hold expired early", (old, self.committed_at));
                Action::Expire
            }
            (Reserved, Reserved) => {
                self.require(new.expires_at > old.expires_at, "a hold was shortened", evidence);
                Action::Extend { expires_at: new.expires_at.unwrap_or_default() }
            }
            _ => return self.require(false, "promise 5: an order took a forbidden step", evidence),
        };
        let rules = self.before.rules;
        self.require_request(evidence, |request| {
            let Command::Change(change) = &request.command else { return false };
            let is_as_asked = change.order.0 == old.id && change.action == action;
            is_as_asked && rules.let_reach(change, old)
        });
    }

    fn check_refund(&mut self, order: &OrderRecord) {
        let Some(refund) = order.refunds.last() else { return self.require(false, "a refund left no trace", order) };
        let has_its_key = |other: &&RefundRecord| other.key == refund.key;
        self.require(order.refunds.iter().filter(has_its_key).count() == 1, "promise 5: a refund counted twice", order);
        let is_within = order.left(None) >= 0 && refund.lines.keys().all(|id| order.left(Some(id)) >= 0);
        self.require(is_within, "promise 5: refunds exceed the order", order);
        let has_its_status = (order.left(None) == 0) == (order.status == Status::Refunded);
        self.require(has_its_status, "a refund left the wrong status", order);
        self.require_request(order, |request| {
            let Command::Change(change) = &request.command else { return false };
            change.order.0 == order.id && refund.is_asked_by(&change.action)
        });
    }

    fn check_adjustments(&mut self) {
        for (key, old) in &self.before.adjustments {
            self.require(self.after.adjustments.get(key) == Some(old), "promise 2: an adjustment did not last", key);
        }
        for (key, new) in &self.after.adjustments {
            if self.before.adjustments.contains_key(key) {
                continue;
            }
            // The counters' check and that of the variants cover these.
            if key.starts_with("hotrow/") {
                continue;
            }
            let stock = self.before.own_stock(new.variant.as_deref());
            let is_as_expected =
                new.expected.is_none_or(|expected| stock.is_some_and(|(available, _)| available == expected));
            self.require(is_as_expected, "stock was set while it was not as expected", (new, stock));
            self.require(self.is_a_true_count(new), "a count on hand was applied to another stock than it met", new);
            self.require_request((key, new), |request| {
                let Command::Adjust(adjust) = &request.command else { return false };
                adjust.key.as_str() == key && new.is_asked_by(adjust)
            });
        }
    }

    /// A count may rest on an earlier state, as long as no other count has landed since.
    fn is_a_true_count(&self, new: &AdjustmentRecord) -> bool {
        let Some(on_hand) = new.on_hand else { return true };
        let counts =
            |item: &ItemRecord| item.adjustments.values().filter(|it| it.on_hand.or(it.expected).is_some()).count();
        let earlier = self.earlier_states.iter().rev().map(|state| &state.items[self.item]);
        let stocks = earlier.take_while(|item| counts(item) == counts(self.before));
        stocks
            .filter_map(|item| item.own_stock(new.variant.as_deref()))
            .any(|(available, reserved)| available + reserved + new.delta == on_hand)
    }

    fn check_variants(&mut self) {
        let after = self.after;
        for (id, new) in &after.variants {
            if self.before.variants.get(id).is_none_or(|old| old.price != new.price) {
                self.require_request(
                    (id, new),
                    |request| matches!(&request.command, Command::EditVariant(edit) if after.shows(edit)),
                );
            }
        }
    }

    fn check_rules(&mut self) {
        let old = self.before.rules;
        let new = self.after.rules;
        if old != new {
            self.require(new.are_valid(), "the rules contradict each other", new);
            self.require_request(
                [old, new],
                |request| matches!(&request.command, Command::Revise(patch) if old.patched(patch) == new),
            );
        }
    }
}

/// Whether the commit that made this state can be the request's, given what its client was told.
fn may_have_written(request: &SentRequest, state: usize) -> bool {
    if request.sent.state >= state {
        return false;
    }
    let Some((answered, answer)) = &request.answer else { return true };
    let was_open = answered.state >= state;
    let has_polled = request.polled.is_some();
    match answer {
        // To a poll, the order that its first try placed is a replay.
        Ok(success) => was_open && (has_polled || !success.replayed),
        Err(Failure::OutcomeUnknown) => true,
        // The last poll could not look, or the item was no longer public. Neither denies an earlier try's order.
        Err(Failure::Overloaded | Failure::Unavailable | Failure::Refused(Refusal::NoSuchItem)) => {
            was_open && has_polled
        }
        Err(Failure::Refused(_) | Failure::Damaged) => false,
    }
}
