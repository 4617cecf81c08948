//! Recomputes an item's counters, limits and ledger from its rows. Shares no logic with `decide`.
//!
//! The sale may go on meanwhile. The item row is read first, then the orders and adjustments, then
//! the ledger to its end. Counters are checked as of the item row's version, and each order may
//! stand at any step that its history has reached since.

use foldhash::{HashMap, HashSet};

use super::{Adjustment, Buyer, Entry, Event, Item, Key, Order, OrderEvent, OrderId, Quantity, Status};

const FINDINGS_MAX: usize = 20;

/// Units available, reserved and sold. Wide enough that corrupt rows cannot overflow it.
type Units = [i128; 3];

pub struct Audit {
    item: Item,
    orders: HashMap<OrderId, Trail>,
    buyers: HashMap<Buyer, usize>,
    keys: HashSet<(usize, Key)>,
    /// The units that each buyer holds at this point of the ledger.
    held: Vec<i128>,
    /// The buyer who has held the most since the limit last changed, and how much.
    peak: Option<(i128, usize)>,
    adjustments: HashMap<Key, i64>,
    units: Units,
    version: i64,
    findings: Vec<String>,
    unlisted: usize,
}

/// An order's row, and how far the ledger has told its story.
struct Trail {
    buyer: usize,
    quantity: i64,
    stored: (Status, i64),
    told: Option<Status>,
    steps: i64,
}

impl Audit {
    pub fn new(item: Item) -> Self {
        Self {
            units: [item.first_stock.get().into(), 0, 0],
            item,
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

    pub fn order(&mut self, order: &Order) {
        let next = self.buyers.len();
        let buyer = *self.buyers.entry(order.buyer.clone()).or_insert(next);
        self.held.resize(self.buyers.len(), 0);
        if !self.keys.insert((buyer, order.key.clone())) {
            self.find(format!("buyer {:?} has two orders with the key {:?}", order.buyer.as_str(), order.key.as_str()));
        }
        if order.status == Status::Reserved && order.expires_at.is_none() {
            self.find(format!("order {} is reserved but would never expire", order.id));
        }
        let stored = (order.status, order.revision);
        self.orders.insert(order.id, Trail { buyer, quantity: order.quantity.get(), stored, told: None, steps: 0 });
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
        let mut shift = Units::default();
        for event in &entry.events {
            match event {
                Event::Orders(..) => event.orders().for_each(|(step, id)| self.step(id, step, settled, &mut shift)),
                Event::Adjusted { key, delta } => {
                    shift[0] += i128::from(delta.get());
                    let stored = self.adjustments.remove(key);
                    if stored != Some(delta.get()) && (settled || stored.is_some()) {
                        self.find(format!("adjustment {:?} of {delta} is missing or differs", key.as_str()));
                    }
                }
                Event::Revised { previous_limit } if settled => self.close_period(*previous_limit),
                Event::Revised { .. } => {}
            }
        }
        if settled {
            let recorded = [entry.delta.available, entry.delta.reserved, entry.delta.sold].map(i128::from);
            if recorded != shift {
                self.find(format!("ledger version {} records {recorded:?}, its rows make {shift:?}", entry.version));
            }
            self.units = [0, 1, 2].map(|index| self.units[index] + shift[index]);
            if self.units[0] < 0 && shift[0] < 0 {
                self.find(format!("oversold by {} at ledger version {}", -self.units[0], entry.version));
            }
        }
    }

    fn step(&mut self, id: OrderId, event: OrderEvent, settled: bool, shift: &mut Units) {
        use {OrderEvent as To, Status as From};
        let Some(trail) = self.orders.get_mut(&id) else {
            return self.find_if(settled, || format!("order {id} is in the ledger but has no row"));
        };
        let (before, revision, (stored_status, stored_revision)) = (trail.told, trail.steps, trail.stored);
        (trail.told, trail.steps) = (Some(event.status()), revision + 1);
        let per_unit = match (before, event) {
            (None, To::Reserved) => [-1, 1, 0],
            (None, To::Confirmed) => [-1, 0, 1],
            (Some(From::Reserved), To::Extended) => [0, 0, 0],
            (Some(From::Reserved), To::Confirmed) => [0, -1, 1],
            (Some(From::Reserved), To::Cancelled | To::Expired) => [1, -1, 0],
            (Some(From::Confirmed), To::Refunded) => [1, 0, -1],
            _ => return self.find(format!("order {id} went from {before:?} to {event:?}, which no rule allows")),
        };
        let moved = per_unit.map(|units| units * i128::from(trail.quantity));
        *shift = [0, 1, 2].map(|index| shift[index] + moved[index]);
        if settled {
            self.held[trail.buyer] -= moved[0];
            if before.is_none() {
                self.peak = self.peak.max(Some((self.held[trail.buyer], trail.buyer)));
            }
        }
        let contradicts = revision == stored_revision && stored_status != event.status();
        self.find_if(contradicts || (settled && revision > stored_revision), || {
            format!("order {id} is {stored_status}, but the ledger made it {}", event.status())
        });
    }

    /// Holds the orders placed since the last change of rules against the limit of that time.
    fn close_period(&mut self, limit: Option<Quantity>) {
        if let Some(((units, buyer), limit)) = self.peak.take().zip(limit)
            && units > limit.get().into()
            && let Some((name, _)) = self.buyers.iter().find(|(_, index)| **index == buyer)
        {
            self.find(format!("buyer {:?} held {units} units when the limit was {limit}", name.as_str()));
        }
    }

    /// What is wrong, in words. Empty if the rows keep every promise.
    pub fn finish(mut self) -> Vec<String> {
        self.close_period(self.item.rules.per_buyer_limit);
        let (version, last) = (self.item.version, self.version);
        self.find_if(last < version, || format!("the item is at version {version}, but its ledger ends at {last}"));
        for (id, trail) in std::mem::take(&mut self.orders) {
            self.find_if(trail.steps <= trail.stored.1, || format!("order {id} has a step that the ledger lacks"));
        }
        for key in std::mem::take(&mut self.adjustments).into_keys() {
            self.find(format!("adjustment {:?} is not in the ledger", key.as_str()));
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

    fn find_if(&mut self, wrong: bool, finding: impl FnOnce() -> String) {
        if wrong {
            self.find(finding());
        }
    }

    fn find(&mut self, finding: String) {
        if self.findings.len() < FINDINGS_MAX {
            self.findings.push(finding);
        } else {
            self.unlisted += 1;
        }
    }
}
