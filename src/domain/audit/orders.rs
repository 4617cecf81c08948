//! Follows each order through the ledger, and holds that history against its row.

use serde::{Deserialize, Serialize};

use super::{AVAILABLE, Audit, BuyerFact, FactSink, VersionFact};
use crate::domain::{Buyer, Order, OrderEvent, OrderId, Status, VariantId};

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
    units: Units,
    status: Status,
    revision: i64,
    /// Each with whether it restocked.
    refunds: Vec<(Units, bool)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Units {
    all: i64,
    by_variant: Vec<(VariantId, i64)>,
}

impl Units {
    /// Returns whether they were all there.
    fn take(&mut self, taken: &Self) -> bool {
        self.all -= taken.all;
        let mut is_within = self.all >= 0;
        for (variant, units) in &taken.by_variant {
            match self.by_variant.iter_mut().find(|(held, _)| held == variant) {
                Some((_, left)) if *left >= *units => *left -= units,
                _ => is_within = false,
            }
        }
        is_within
    }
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
        let by_variant = order.lines.iter().map(|line| (line.variant.clone(), line.quantity.get())).collect();
        let units = Units { all: order.quantity.get(), by_variant };
        let mut refunds = vec![];
        for refund in &order.refunds {
            let by_variant = refund.lines.iter().map(|line| (line.variant.clone(), line.quantity.get())).collect();
            refunds.push((Units { all: refund.quantity.get(), by_variant }, refund.restock));
        }
        let row = OrderRow { buyer: order.buyer.clone(), units, status, revision, refunds };
        Self { id: order.id.0, about: AboutOrder::Row(row) }
    }

    pub(super) fn of_step(id: OrderId, version: i64, position: u32, event: OrderEvent) -> Self {
        Self { id: id.0, about: AboutOrder::Step(Step { version, position, event }) }
    }
}

/// An order's row, and what the ledger has said about it so far.
struct History {
    id: i64,
    /// Each refund leaves it, with its units, when the ledger comes to that refund.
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

        let Some(mut per_unit) = change_per_unit(before, event) else {
            return self.find(format!("order {id} went from {before:?} to {event:?}, which no rule allows"));
        };
        let is_settled = self.is_settled(version);
        if is_settled {
            let (units, is_restocked) = self.units_of_step(history, event);
            let units_taken = -per_unit[AVAILABLE] * units.all;
            if units_taken != 0 {
                facts.about_buyer(BuyerFact::of_step(history.row.buyer.clone(), version, position, units_taken));
            }
            if !is_restocked {
                per_unit[AVAILABLE] = 0;
            }
            facts.about_version(VersionFact::of_change(version, None, per_unit.map(|change| change * units.all)));
            for (variant, units) in &units.by_variant {
                if let Some(number) = self.number_of(variant, version) {
                    facts.about_version(VersionFact::of_change(
                        version,
                        Some(number),
                        per_unit.map(|change| change * units),
                    ));
                }
            }
        } else {
            facts.about_buyer(BuyerFact::of_unsettled_step(history.row.buyer.clone()));
        }

        let row = &history.row;
        let row_contradicts = revision == row.revision && row.status != event.status();
        let row_is_behind = is_settled && revision > row.revision;
        if row_contradicts || row_is_behind {
            self.find(format!("order {id} is {}, but the ledger made it {}", row.status, event.status()));
        }
    }

    /// The units that a step is about, and whether those that it gives back go on sale.
    fn units_of_step(&mut self, History { id, row, .. }: &mut History, event: OrderEvent) -> (Units, bool) {
        let is_last = event == OrderEvent::Refunded;
        let is_refund = is_last || event == OrderEvent::PartlyRefunded;
        if !is_refund || row.refunds.is_empty() {
            return (row.units.clone(), true);
        }
        let (refunded, is_restocked) = row.refunds.remove(0);
        if !row.units.take(&refunded) || (row.units.all == 0) != is_last {
            self.find(format!("the refunds of order {id} do not add up to its units"));
        }
        (refunded, is_restocked)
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
        (Some(Status::Confirmed), OrderEvent::PartlyRefunded | OrderEvent::Refunded) => Some([1, 0, -1]),
        _ => None,
    }
}
