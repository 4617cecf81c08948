//! Follows each order through the ledger, and holds that history against its row.

use serde::{Deserialize, Serialize};

use super::{AVAILABLE, Audit, BuyerFact, FactSink, VersionFact};
use crate::domain::{Buyer, Order, OrderEvent, OrderId, Status};

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OrderFact {
    id: i64,
    about: AboutOrder,
}

/// The row sorts first, and then the steps in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum AboutOrder {
    Row(OrderRow),
    Step(Step),
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct OrderRow {
    buyer: Buyer,
    quantity: i64,
    status: Status,
    revision: i64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Step {
    version: i64,
    /// Among the events of its entry.
    position: u32,
    event: OrderEvent,
}

impl OrderFact {
    pub(super) fn of_row(order: &Order) -> Self {
        let Order { status, revision, .. } = *order;
        let row = OrderRow { buyer: order.buyer.clone(), quantity: order.quantity.get(), status, revision };
        Self { id: order.id.0, about: AboutOrder::Row(row) }
    }

    pub(super) fn of_step(id: OrderId, version: i64, position: u32, event: OrderEvent) -> Self {
        Self { id: id.0, about: AboutOrder::Step(Step { version, position, event }) }
    }
}

/// An order's row, and what the ledger has said about it so far.
struct History {
    id: i64,
    row: OrderRow,
    status: Option<Status>,
    /// The first step makes revision 0, so this is also the revision that the next one makes.
    steps: i64,
}

impl Audit<'_> {
    /// Comes first of the checks, since it leaves facts for the others.
    pub fn check_orders(&mut self, sorted: impl Iterator<Item = OrderFact>, facts: &mut impl FactSink) {
        let mut current = None::<History>;
        for OrderFact { id, about } in sorted {
            if let Some(history) = current.take_if(|history| history.id != id) {
                self.check_last_step(&history);
            }
            match (about, &mut current) {
                (AboutOrder::Row(row), _) => current = Some(History { id, row, status: None, steps: 0 }),
                (AboutOrder::Step(step), Some(history)) => self.check_step(history, &step, facts),
                (AboutOrder::Step(step), None) if self.is_settled(step.version) => {
                    self.find(format!("order {id} is in the ledger but has no row"));
                }
                (AboutOrder::Step(_), None) => {}
            }
        }
        if let Some(history) = current {
            self.check_last_step(&history);
        }
    }

    fn check_step(&mut self, history: &mut History, step: &Step, facts: &mut impl FactSink) {
        let Step { version, position, event } = *step;
        let History { id, status: before, steps: revision, .. } = *history;
        history.status = Some(event.status());
        history.steps += 1;
        let row = &history.row;

        let Some(per_unit) = change_per_unit(before, event) else {
            return self.find(format!("order {id} went from {before:?} to {event:?}, which no rule allows"));
        };
        let is_settled = self.is_settled(version);
        if is_settled {
            facts.about_version(VersionFact::of_step(version, per_unit.map(|units| units * row.quantity)));
            let units_taken = -per_unit[AVAILABLE] * row.quantity;
            if units_taken != 0 {
                facts.about_buyer(BuyerFact::of_step(row.buyer.clone(), version, position, units_taken));
            }
        } else {
            facts.about_buyer(BuyerFact::of_unsettled_step(row.buyer.clone()));
        }

        let row_contradicts = revision == row.revision && row.status != event.status();
        let row_is_behind = is_settled && revision > row.revision;
        if row_contradicts || row_is_behind {
            self.find(format!("order {id} is {}, but the ledger made it {}", row.status, event.status()));
        }
    }

    fn check_last_step(&mut self, history: &History) {
        if history.steps <= history.row.revision {
            self.find(format!("order {} has a step that the ledger lacks", history.id));
        }
    }
}

/// What an event does to the counters for each unit of its order. `None` if no rule allows it.
fn change_per_unit(before: Option<Status>, event: OrderEvent) -> Option<[i64; 3]> {
    match (before, event) {
        (None, OrderEvent::Reserved) => Some([-1, 1, 0]),
        (None, OrderEvent::Confirmed) => Some([-1, 0, 1]),
        (Some(Status::Reserved), OrderEvent::Extended) => Some([0, 0, 0]),
        (Some(Status::Reserved), OrderEvent::Confirmed) => Some([0, -1, 1]),
        (Some(Status::Reserved), OrderEvent::Cancelled | OrderEvent::Expired) => Some([1, -1, 0]),
        (Some(Status::Confirmed), OrderEvent::Refunded) => Some([1, 0, -1]),
        _ => None,
    }
}
