//! Each commit must keep the item's rules, and each of its writes must be one that a client asked for.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use crate::domain::{Action, Command, Refusal, Status, Timestamp};
use crate::queue::Failure;
use crate::queue::simulation::auditor::{AdjustmentRecord, ItemRecord, OrderRecord};
use crate::queue::simulation::history::{RunHistory, SentRequest};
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
                state,
                committed_at: history.states[state].committed_at,
                before: &history.states[state - 1].items[item],
                after: &history.states[state].items[item],
                requests: &requests,
                findings: vec![],
            };
            commit.check_counters();
            commit.check_orders();
            commit.check_adjustments();
            commit.check_rules();
            findings.extend(commit.findings.iter().map(|finding| format!("commit {state} of {item}: {finding}")));
        }
    }
    findings
}

struct CommitCheck<'a> {
    /// The position of the state that the commit made.
    state: usize,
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
        let units =
            |status| item.orders.iter().filter(|order| order.status == status).map(|order| order.quantity).sum::<i64>();
        let reserved = units(Status::Reserved);
        let sold = units(Status::Confirmed);
        let adjusted: i64 = item.adjustments.values().map(|adjustment| adjustment.delta).sum();
        let expected = [item.first_stock + adjusted - reserved - sold, reserved, sold];
        let counters = [item.available, item.reserved, item.sold];
        self.require(counters == expected, "promise 1: the counters do not match the rows", [counters, expected]);
        self.require(item.available >= 0, "promise 1: oversold", counters);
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
        self.require(order.unit_price == rules.price, "an order has the wrong price", evidence);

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
            let is_as_asked = order.has_name_of(purchase) && order.quantity == purchase.quantity.get();
            let is_allowed = !rules.hide_item_from(purchase) && !rules.demand_challenge_of(purchase);
            let came_in_time = request.sent.time <= created_at + LANE_CLOCK_LAG_MAX;
            let came_before_the_end = rules.ends_at.is_none_or(|end| request.sent.time < end);
            is_as_asked && is_allowed && came_in_time && came_before_the_end
        });
    }

    fn check_changed_order(&mut self, old: &OrderRecord, new: &OrderRecord) {
        use Status::*;

        let evidence = [old, new];
        let permitted = OrderRecord { status: new.status, expires_at: new.expires_at, ..old.clone() };
        self.require(*new == permitted, "an order's terms changed", evidence);

        let action = match (old.status, new.status) {
            (Reserved, Confirmed) => Action::Confirm { reference: None },
            (Reserved, Cancelled) => Action::Cancel,
            (Confirmed, Refunded) => Action::Refund,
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

    fn check_adjustments(&mut self) {
        for (key, old) in &self.before.adjustments {
            self.require(self.after.adjustments.get(key) == Some(old), "promise 2: an adjustment did not last", key);
        }
        for (key, new) in &self.after.adjustments {
            if self.before.adjustments.contains_key(key) {
                continue;
            }
            let available = self.before.available;
            let is_as_expected = new.expected.is_none_or(|expected| expected == available);
            self.require(is_as_expected, "stock was set while it was not as expected", (new, available));
            self.require_request((key, new), |request| {
                let Command::Adjust(adjust) = &request.command else { return false };
                adjust.key.as_str() == key && AdjustmentRecord::of(adjust.change) == *new
            });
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
