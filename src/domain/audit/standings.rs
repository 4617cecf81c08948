//! Holds each buyer's standing against their later orders.

use foldhash::{HashMap, HashSet};

use crate::domain::{Buyer, Order, Standing};

/// Buyers go by the auditor's numbers for them.
#[derive(Default)]
pub(super) struct StandingsAudit {
    sums: HashMap<usize, (Buyer, Sums)>,
    /// Those with an order that changed during the audit, between the two readings.
    changing: HashSet<usize>,
}

/// Each is the units held and the orders returned.
#[derive(Default)]
struct Sums {
    stored: [i128; 2],
    of_orders: [i128; 2],
}

impl StandingsAudit {
    pub fn standing(&mut self, buyer: usize, standing: &Standing) {
        self.sums_of(buyer, &standing.buyer).stored = [standing.held.into(), standing.returned.into()];
    }

    pub fn order(&mut self, buyer: usize, order: &Order) {
        if order.slot.is_for_first_order() {
            return;
        }
        let [held, returned] = &mut self.sums_of(buyer, &order.buyer).of_orders;
        if order.status.holds_units() {
            *held += i128::from(order.quantity.get());
        } else {
            *returned += 1;
        }
    }

    fn sums_of(&mut self, buyer: usize, name: &Buyer) -> &mut Sums {
        let (_, sums) = self.sums.entry(buyer).or_insert_with(|| (name.clone(), Sums::default()));
        sums
    }

    pub fn note_change(&mut self, buyer: usize) {
        self.changing.insert(buyer);
    }

    pub fn findings(self) -> Vec<String> {
        let mut findings = vec![];
        for (buyer, (name, Sums { stored, of_orders })) in self.sums {
            if stored != of_orders && !self.changing.contains(&buyer) {
                findings.push(format!(
                    "the standing of buyer {:?} is {stored:?} held and returned, but their orders make {of_orders:?}",
                    name.as_str()
                ));
            }
        }
        findings
    }
}
