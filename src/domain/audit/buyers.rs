//! Checks each buyer's keys, their limit at each order's time, and their standing.

use serde::{Deserialize, Serialize};

use super::Audit;
use crate::domain::{Buyer, Key, Order, Standing};

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BuyerFact {
    buyer: Buyer,
    about: AboutBuyer,
}

/// The units held, and the orders returned.
type StandingSums = [i64; 2];

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum AboutBuyer {
    Standing(StandingSums),
    /// An order's row, with what it adds to the standing.
    Order(Key, StandingSums),
    /// An event that takes units or, if they are negative, gives them back.
    Step {
        version: i64,
        position: u32,
        units: i64,
    },
    /// An order changed during the audit, perhaps between the readings of its row and of the standing.
    UnsettledStep,
}

impl BuyerFact {
    pub(super) fn of_standing(Standing { buyer, held, returned }: Standing) -> Self {
        Self { buyer, about: AboutBuyer::Standing([held, returned]) }
    }

    pub(super) fn of_order(order: Order) -> Self {
        let sums = match (order.slot.is_for_first_order(), order.status.holds_units()) {
            (true, _) => [0, 0],
            (false, true) => [
                order
                    .refunds
                    .iter()
                    .fold(order.quantity.get(), |left, refund| left.saturating_sub(refund.quantity.get())),
                0,
            ],
            (false, false) => [0, 1],
        };
        Self { buyer: order.buyer, about: AboutBuyer::Order(order.key, sums) }
    }

    pub(super) fn of_step(buyer: Buyer, version: i64, position: u32, units: i64) -> Self {
        Self { buyer, about: AboutBuyer::Step { version, position, units } }
    }

    pub(super) fn of_unsettled_step(buyer: Buyer) -> Self {
        Self { buyer, about: AboutBuyer::UnsettledStep }
    }
}

/// One buyer's facts so far.
#[derive(Default)]
struct BuyerTally {
    standing: [i128; 2],
    sums_of_orders: [i128; 2],
    last_key: Option<Key>,
    held: i128,
    is_changing: bool,
}

impl Audit<'_> {
    pub fn check_buyers(&mut self, sorted: impl Iterator<Item = BuyerFact>) {
        if self.met_an_erasure {
            return;
        }
        let mut facts = sorted.peekable();
        let mut tally = BuyerTally::default();
        while let Some(BuyerFact { buyer, about }) = facts.next() {
            self.count(&buyer, about, &mut tally);
            if facts.peek().is_none_or(|next| next.buyer != buyer) {
                self.check_standing(&buyer, &std::mem::take(&mut tally));
            }
        }
    }

    fn count(&mut self, buyer: &Buyer, about: AboutBuyer, tally: &mut BuyerTally) {
        let name = buyer.as_str();
        match about {
            AboutBuyer::Standing(sums) => tally.standing = sums.map(i128::from),
            AboutBuyer::Order(key, [held, returned]) => {
                if tally.last_key.as_ref() == Some(&key) {
                    self.find(format!("buyer {name:?} has two orders with the key {:?}", key.as_str()));
                }
                tally.last_key = Some(key);
                tally.sums_of_orders[0] += i128::from(held);
                tally.sums_of_orders[1] += i128::from(returned);
            }
            AboutBuyer::Step { version, units, .. } => {
                tally.held += i128::from(units);
                if let Some(limit) = self.limit_at(version)
                    && units > 0
                    && tally.held > limit.get().into()
                {
                    self.find(format!("buyer {name:?} held {} units when the limit was {limit}", tally.held));
                }
            }
            AboutBuyer::UnsettledStep => tally.is_changing = true,
        }
    }

    fn check_standing(&mut self, buyer: &Buyer, tally: &BuyerTally) {
        let BuyerTally { standing, sums_of_orders, .. } = tally;
        if standing != sums_of_orders && !tally.is_changing {
            self.find(format!(
                "the standing of buyer {:?} is {standing:?} held and returned, but their orders make {sums_of_orders:?}",
                buyer.as_str()
            ));
        }
    }
}
