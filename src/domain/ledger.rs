//! The ledger: one entry for each write to an item. It is the audit trail, the event feed and the
//! migrator's change log.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Counters, Delta, Key, OrderId, Quantity, Status, Timestamp, VariantId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub version: i64,
    pub at: Timestamp,
    pub delta: Counters,
    pub events: Vec<Event>,
}

/// The serialized form of this type is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The same thing happened to a run of consecutive ids: the first, and how many. A batch of
    /// new orders is usually one run.
    Orders(OrderEvent, i64, u32),
    /// A refund that left units: the order's id, and the refund's position among that order's.
    PartlyRefunded(i64, usize),
    Adjusted {
        key: Key,
        delta: Delta,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        variant: Option<VariantId>,
        /// Whether it keeps the units of a refund in this entry from going back on sale.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_write_off: bool,
    },
    /// The limit is kept so that an audit can hold each order against the limit of its time.
    Revised { previous_limit: Option<Quantity> },
    /// So many orders lost their buyer's name. It is no event of the feed.
    Erased(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum OrderEvent {
    Reserved,
    Extended,
    Confirmed,
    Cancelled,
    Expired,
    PartlyRefunded,
    Refunded,
}

impl OrderEvent {
    /// The order's status after this event.
    pub fn status(self) -> Status {
        match self {
            Self::Reserved | Self::Extended => Status::Reserved,
            Self::Confirmed | Self::PartlyRefunded => Status::Confirmed,
            Self::Cancelled => Status::Cancelled,
            Self::Expired => Status::Expired,
            Self::Refunded => Status::Refunded,
        }
    }
}

impl Event {
    pub(super) fn append(events: &mut Vec<Self>, event: OrderEvent, order: OrderId) {
        match events.last_mut() {
            Some(Self::Orders(last, first, count)) if *last == event && *first + i64::from(*count) == order.0 => {
                *count += 1;
            }
            _ => events.push(Self::Orders(event, order.0, 1)),
        }
    }

    pub fn orders(&self) -> impl Iterator<Item = (OrderEvent, OrderId)> + use<> {
        let run = match *self {
            Self::Orders(event, first, count) => Some((event, first..first.saturating_add(count.into()))),
            Self::PartlyRefunded(id, _) => Some((OrderEvent::PartlyRefunded, id..id.saturating_add(1))),
            Self::Adjusted { .. } | Self::Revised { .. } | Self::Erased(_) => None,
        };
        run.into_iter().flat_map(|(event, ids)| ids.map(move |id| (event, OrderId(id))))
    }

    /// How many events of the feed this stands for.
    pub fn count(&self) -> usize {
        match self {
            Self::Orders(_, _, count) => *count as usize,
            Self::PartlyRefunded(..) | Self::Adjusted { .. } | Self::Revised { .. } => 1,
            Self::Erased(_) => 0,
        }
    }
}

impl Entry {
    /// Takes some orders out of the events' runs.
    pub fn leave_out(&mut self, orders: &[OrderId]) {
        let mut events = vec![];
        for event in self.events.drain(..) {
            if !matches!(event, Event::Orders(..)) {
                events.push(event);
                continue;
            }
            for (what, id) in event.orders().filter(|(_, id)| !orders.contains(id)) {
                Event::append(&mut events, what, id);
            }
        }
        self.events = events;
    }

    pub fn event_count(&self) -> usize {
        self.events.iter().map(Event::count).sum()
    }

    pub fn orders(&self) -> impl Iterator<Item = (OrderEvent, OrderId)> {
        self.events.iter().flat_map(Event::orders)
    }
}
