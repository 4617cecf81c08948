//! Recomputes an item's counters, limits and ledger from its rows. Shares no logic with `decide`.
//!
//! The sale may go on meanwhile. The item row is read first, then the standings, orders and adjustments,
//! then the ledger to its end. Counters are checked as of the item row's version, and each order may
//! stand at any step that its history has reached since. A ledger entry up to that version is called
//! settled: all rows that it names were there to be read.

mod standings;

use foldhash::{HashMap, HashSet};

use super::{
    Adjustment, Buyer, Delta, Entry, Event, Item, Key, Order, OrderEvent, OrderId, Quantity, SlotHasher, Standing,
    Status,
};
use standings::StandingsAudit;

const FINDINGS_MAX: usize = 20;

/// Units available, reserved and sold. Wide enough that corrupt rows cannot overflow it.
type Units = [i128; 3];
const AVAILABLE: usize = 0;

pub struct Audit {
    item: Item,
    hasher: SlotHasher,
    standings: StandingsAudit,
    orders: HashMap<OrderId, AuditedOrder>,
    /// Each buyer has a number, which indexes `held` and keeps the other tables small.
    buyers: HashMap<Buyer, usize>,
    keys: HashSet<(usize, Key)>,
    /// The units that each buyer holds at this point of the ledger.
    held: Vec<i128>,
    /// The buyer who has held the most since the limit last changed, and how much.
    peak: Option<BuyerHolding>,
    /// The deltas of the adjustments that the ledger has not named yet.
    adjustments: HashMap<Key, i64>,
    /// The counters as the settled entries so far make them.
    units: Units,
    /// Of the last entry so far.
    version: i64,
    findings: Vec<String>,
    /// How many findings came after the list was full.
    unlisted: usize,
}

/// An order's row, and what the ledger has said about it so far.
struct AuditedOrder {
    buyer: usize,
    quantity: i64,
    row_status: Status,
    row_revision: i64,
    ledger_status: Option<Status>,
    /// The first event makes revision 0, so this is also the revision that the next one makes.
    ledger_events: i64,
}

/// Ordered by units first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BuyerHolding {
    units: i128,
    buyer: usize,
}

impl Audit {
    pub fn new(item: Item, hasher: SlotHasher) -> Self {
        Self {
            units: [item.first_stock.get().into(), 0, 0],
            item,
            hasher,
            standings: StandingsAudit::default(),
            orders: HashMap::default(),
            buyers: HashMap::default(),
            keys: HashSet::default(),
            held: vec![],
            peak: None,
            adjustments: HashMap::default(),
            version: 0,
            findings: vec![],
            unlisted: 0,
        }
    }

    fn number_of(&mut self, buyer: &Buyer) -> usize {
        let next_number = self.buyers.len();
        let number = *self.buyers.entry(buyer.clone()).or_insert(next_number);
        self.held.resize(self.buyers.len(), 0);
        number
    }

    pub fn standing(&mut self, standing: &Standing) {
        let buyer = self.number_of(&standing.buyer);
        self.standings.standing(buyer, standing);
    }

    pub fn order(&mut self, order: &Order) {
        let buyer = self.number_of(&order.buyer);
        self.standings.order(buyer, order);
        let range = if order.slot.is_for_first_order() {
            self.hasher.first_range(&order.buyer)
        } else {
            self.hasher.key_range(&order.buyer, &order.key)
        };
        if order.slot.range() != range {
            self.find(format!("order {} is in a slot where a retry would not find it", order.id));
        }
        if !self.keys.insert((buyer, order.key.clone())) {
            self.find(format!("buyer {:?} has two orders with the key {:?}", order.buyer.as_str(), order.key.as_str()));
        }
        if order.status == Status::Reserved && order.expires_at.is_none() {
            self.find(format!("order {} is reserved but would never expire", order.id));
        }
        let audited = AuditedOrder {
            buyer,
            quantity: order.quantity.get(),
            row_status: order.status,
            row_revision: order.revision,
            ledger_status: None,
            ledger_events: 0,
        };
        self.orders.insert(order.id, audited);
    }

    pub fn adjustment(&mut self, adjustment: &Adjustment) {
        self.adjustments.insert(adjustment.request.key.clone(), adjustment.request.change.delta());
    }

    /// Entries come in order, after all orders and adjustments.
    pub fn entry(&mut self, entry: &Entry) {
        if entry.version != self.version + 1 {
            self.find(format!("the ledger jumps from version {} to {}", self.version, entry.version));
        }
        self.version = entry.version;
        let settled = entry.version <= self.item.version;
        let mut change = Units::default();
        for event in &entry.events {
            match event {
                Event::Orders(..) => {
                    for (order_event, id) in event.orders() {
                        change = add_units(change, self.replay_order_event(id, order_event, settled));
                    }
                }
                Event::Adjusted { key, delta } => {
                    change[AVAILABLE] += i128::from(delta.get());
                    self.check_adjustment(key, *delta, settled);
                }
                Event::Revised { previous_limit } if settled => self.check_buyer_limit(*previous_limit),
                Event::Revised { .. } => {}
            }
        }
        if settled {
            self.apply_change(entry, change);
        }
    }

    fn check_adjustment(&mut self, key: &Key, delta: Delta, settled: bool) {
        let is_wrong = match self.adjustments.remove(key) {
            Some(stored) => stored != delta.get(),
            None => settled,
        };
        if is_wrong {
            self.find(format!("adjustment {:?} of {delta} is missing or differs", key.as_str()));
        }
    }

    /// `change` is what the entry's events do to the counters, going by the rows that they name.
    fn apply_change(&mut self, entry: &Entry, change: Units) {
        let recorded = [entry.delta.available, entry.delta.reserved, entry.delta.sold].map(i128::from);
        if recorded != change {
            self.find(format!("ledger version {} records {recorded:?}, its rows make {change:?}", entry.version));
        }
        self.units = add_units(self.units, change);
        if self.units[AVAILABLE] < 0 && change[AVAILABLE] < 0 {
            self.find(format!("oversold by {} at ledger version {}", -self.units[AVAILABLE], entry.version));
        }
    }

    /// Returns what the event does to the counters.
    fn replay_order_event(&mut self, id: OrderId, event: OrderEvent, settled: bool) -> Units {
        let Some(order) = self.orders.get_mut(&id) else {
            if settled {
                self.find(format!("order {id} is in the ledger but has no row"));
            }
            return Units::default();
        };
        let before = order.ledger_status;
        let revision = order.ledger_events;
        order.ledger_status = Some(event.status());
        order.ledger_events += 1;

        let Some(per_unit) = change_per_unit(before, event) else {
            self.find(format!("order {id} went from {before:?} to {event:?}, which no rule allows"));
            return Units::default();
        };
        let change = per_unit.map(|units| units * i128::from(order.quantity));
        if settled {
            self.held[order.buyer] -= change[AVAILABLE];
            if before.is_none() {
                let holding = BuyerHolding { units: self.held[order.buyer], buyer: order.buyer };
                self.peak = self.peak.max(Some(holding));
            }
        } else {
            self.standings.note_change(order.buyer);
        }

        let row_status = order.row_status;
        let row_contradicts = revision == order.row_revision && row_status != event.status();
        let row_is_behind = settled && revision > order.row_revision;
        if row_contradicts || row_is_behind {
            self.find(format!("order {id} is {row_status}, but the ledger made it {}", event.status()));
        }
        change
    }

    /// Checks the orders placed since the last change of rules against the limit of that time.
    fn check_buyer_limit(&mut self, limit: Option<Quantity>) {
        let Some(BuyerHolding { units, buyer }) = self.peak.take() else { return };
        let Some(limit) = limit else { return };
        if units <= limit.get().into() {
            return;
        }
        if let Some((name, _)) = self.buyers.iter().find(|(_, number)| **number == buyer) {
            self.find(format!("buyer {:?} held {units} units when the limit was {limit}", name.as_str()));
        }
    }

    /// What is wrong, in words. Empty if the rows keep every promise.
    pub fn finish(mut self) -> Vec<String> {
        self.check_buyer_limit(self.item.rules.per_buyer_limit);
        if self.version < self.item.version {
            self.find(format!("the item is at version {}, but its ledger ends at {}", self.item.version, self.version));
        }
        for (id, order) in std::mem::take(&mut self.orders) {
            if order.ledger_events <= order.row_revision {
                self.find(format!("order {id} has a step that the ledger lacks"));
            }
        }
        for key in std::mem::take(&mut self.adjustments).into_keys() {
            self.find(format!("adjustment {:?} is not in the ledger", key.as_str()));
        }
        for finding in std::mem::take(&mut self.standings).findings() {
            self.find(finding);
        }
        let counters = self.item.counters;
        let stored = [("available", counters.available), ("reserved", counters.reserved), ("sold", counters.sold)];
        for ((name, stored), computed) in stored.into_iter().zip(self.units) {
            // These come first and are never cut off, since they say how much is at stake.
            if i128::from(stored) != computed {
                self.findings.insert(0, format!("{name} is {stored}, but the rows make it {computed}"));
            }
        }
        if self.unlisted > 0 {
            self.findings.push(format!("and {} more", self.unlisted));
        }
        self.findings
    }

    fn find(&mut self, finding: String) {
        if self.findings.len() < FINDINGS_MAX {
            self.findings.push(finding);
        } else {
            self.unlisted += 1;
        }
    }
}

/// What an event does to the counters for each unit of its order. `None` if no rule allows it.
fn change_per_unit(before: Option<Status>, event: OrderEvent) -> Option<Units> {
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

fn add_units(one: Units, other: Units) -> Units {
    std::array::from_fn(|index| one[index] + other[index])
}
