//! Promise 8: nobody is served while someone who came earlier to that instance, and wants no more, still waits.

use std::collections::BTreeMap;

use crate::domain::{Command, Purchase};
use crate::queue::simulation::auditor::{Lines, lines_of};
use crate::queue::simulation::history::{RunHistory, SentRequest};

/// A buyer's only request, so that an order under that name is this request's doing.
struct SolePurchase<'a> {
    request: &'a SentRequest,
    quantity: i64,
    lines: Lines,
    /// The first state that has its order.
    served_in: Option<usize>,
    /// The last state in which it is known to have been waiting.
    waited_through: usize,
}

pub fn overtakings(history: &RunHistory) -> Vec<String> {
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for purchase in sole_purchases(history) {
        lanes.entry((purchase.request.instance, purchase.request.item)).or_default().push(purchase);
    }
    let mut findings = vec![];
    for lane in lanes.values() {
        for (position, late) in lane.iter().enumerate() {
            if let Some(early) = lane[..position].iter().find(|early| overtook(late, early)) {
                findings.push(format!("promise 8: {:?} overtook {:?}", late.request, early.request));
            }
        }
    }
    findings
}

fn overtook(late: &SolePurchase, early: &SolePurchase) -> bool {
    let Some(commit) = late.served_in else { return false };
    let was_served = early.served_in.is_some_and(|served_in| served_in <= commit);
    let was_left_waiting = early.waited_through >= commit && !was_served;
    let wants_no_more_of_each = early.lines.iter().all(|(variant, units)| late.lines.get(variant) >= Some(units));
    was_left_waiting && early.quantity <= late.quantity && wants_no_more_of_each
}

fn sole_purchases(history: &RunHistory) -> Vec<SolePurchase<'_>> {
    let mut purchases = vec![];
    let mut requests_by_buyer = BTreeMap::<_, usize>::new();
    for request in &history.requests {
        if let Command::Place(purchase) = &request.command {
            purchases.push((request, purchase));
            *requests_by_buyer.entry(&purchase.buyer).or_default() += 1;
        }
    }
    purchases.retain(|(_, purchase)| requests_by_buyer[&purchase.buyer] == 1);
    purchases.into_iter().map(|(request, purchase)| SolePurchase::of(history, request, purchase)).collect()
}

impl<'a> SolePurchase<'a> {
    fn of(history: &RunHistory, request: &'a SentRequest, purchase: &Purchase) -> Self {
        let mut served_in = None;
        let last_orders = &history.latest(request.item).orders;
        if let Some(position) = last_orders.iter().position(|order| order.has_name_of(purchase)) {
            let first = history.states.partition_point(|state| state.items[request.item].orders.len() <= position);
            served_in = Some(first);
        }
        let waited_through = match (request.queued, &request.answer) {
            // A client that polls hears of its answer late.
            (Some(queued), _) => queued.state,
            (None, Some((answered, Ok(_)))) => answered.state,
            // A lane refuses some and then commits the others. If that takes no time, the commit is recorded first.
            (None, Some((answered, Err(_)))) => {
                history.states.partition_point(|state| state.committed_at < answered.time).saturating_sub(1)
            }
            (None, None) => request.sent.state,
        };
        Self { request, quantity: purchase.quantity.get(), lines: lines_of(&purchase.lines), served_in, waited_through }
    }
}
