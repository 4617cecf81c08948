//! The evidence: what clients asked and were told, and what the stores hold in the end.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use hotrow::domain::{Counters, Entry, OrderId, Snapshot, Status};
use hotrow::store::{ROWS_PER_PAGE, Stores, Wanted};

/// Microseconds since the campaign began.
pub type Time = u64;

pub const PER_BUYER_LIMIT: usize = 2;
pub const RESTOCK_UNITS: i64 = 20;
pub const HOLD: Duration = Duration::from_secs(1);
pub const HOLD_LAG_MAX: Duration = Duration::from_secs(2);

/// An order is for one unit. Buyers and keys are numbers, so that millions of records fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ask {
    Order { buyer: u64, key: u8 },
    Confirm(i64),
    Cancel(i64),
    Restock(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParsedReply {
    /// With the order's id, or 0 for a restock.
    Done {
        id: i64,
        replayed: bool,
    },
    SoldOut,
    LimitReached,
    OrderIs(Status),
    /// `overloaded` or `unavailable`.
    NothingWritten,
    /// `outcome_unknown`, or no answer.
    Unknown,
    /// A status that no request of the campaign deserves.
    Unexpected(u16),
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub sent: Time,
    pub answered: Time,
    pub ask: Ask,
    pub reply: ParsedReply,
    /// It stood behind the previous record in one bulk request.
    pub follows: bool,
}

impl Record {
    pub fn is_sale(&self) -> bool {
        matches!((self.ask, self.reply), (Ask::Order { .. }, ParsedReply::Done { replayed: false, .. }))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct OrderRow {
    pub id: i64,
    pub buyer: u64,
    pub key: u8,
    pub status: Status,
}

/// One item's.
#[derive(Default)]
pub struct Evidence {
    pub records: Vec<Record>,
    /// When something else was broken and nothing of this item's was.
    pub bystander: Vec<Range<Time>>,
    /// The holds of these versions had no fault of their own to wait for.
    pub calm_versions: Vec<RangeInclusive<i64>>,
    pub owners: usize,
    pub first_stock: i64,
    pub counters: Counters,
    pub version: i64,
    pub orders: Vec<OrderRow>,
    pub restocks: Vec<u64>,
    pub ledger: Vec<Entry>,
}

impl Evidence {
    /// Asks every store for its rows, so that nothing rests on the routing under test.
    pub async fn add_rows(&mut self, stores: &Stores, item: &str) {
        for store in stores.all() {
            let snapshot = store.read(&item.parse().unwrap(), &Wanted::item()).await.unwrap();
            let Some(Snapshot { item, .. }) = snapshot else { continue };
            if !item.placement.owns() {
                continue;
            }
            self.owners += 1;
            self.first_stock = item.first_stock.get();
            self.counters = item.counters;
            self.version = item.version;
            for after in (0..item.version).step_by(ROWS_PER_PAGE) {
                self.ledger
                    .extend(store.ledger().range(item.number, after, after + ROWS_PER_PAGE as i64).await.unwrap());
            }
            let mut after = OrderId::default();
            while let page @ [.., last] = &store.orders().page(item.number, after, ROWS_PER_PAGE).await.unwrap()[..] {
                after = last.id;
                self.orders.extend(page.iter().map(|order| OrderRow {
                    id: order.id.0,
                    buyer: order.buyer.as_str().parse().unwrap(),
                    key: order.key.as_str().parse().unwrap(),
                    status: order.status,
                }));
            }
            let mut after = None;
            while let page @ [.., last] = &store.adjustments().page(item.number, after.as_ref()).await.unwrap()[..] {
                after = Some(last.key.clone());
                self.restocks.extend(page.iter().map(|restock| restock.key.as_str().parse::<u64>().unwrap()));
            }
        }
    }
}

pub fn seconds(time: Time) -> f64 {
    Duration::from_micros(time).as_secs_f64()
}
