//! This process's source of order ids. It is empty until someone has leased a worker number for it.

use parking_lot::Mutex;

use crate::domain::snowflake::Snowflakes;
use crate::domain::{OrderId, Timestamp};
use crate::store::system_time;

#[derive(Default)]
pub struct OrderIds(Mutex<Option<Snowflakes>>);

impl OrderIds {
    /// The first of `count` consecutive ids, or `None` without a lease.
    pub fn take(&self, count: usize) -> Option<OrderId> {
        self.0.lock().as_mut()?.take(count, system_time()).map(OrderId)
    }

    pub fn source(&self) -> Option<Snowflakes> {
        self.0.lock().clone()
    }

    /// Returns the source that was in use.
    pub fn replace(&self, source: Option<Snowflakes>) -> Option<Snowflakes> {
        std::mem::replace(&mut self.0.lock(), source)
    }

    pub fn extend(&self, until: Timestamp) {
        if let Some(source) = self.0.lock().as_mut() {
            source.until = until;
        }
    }
}
