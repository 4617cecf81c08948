//! Reads of one store's rows, a bounded page at a time. These say nothing of who owns the item: see
//! [`super::Stores::page`].

use std::sync::Arc;

use super::sql::Statement;
use super::value::{Decode, Param, Row};
use super::{Result, Store, StoreError, Wanted};
use crate::domain::{Adjustment, Buyer, Entry, Item, ItemId, ItemNumber, Key, Order, OrderId, Status, Timestamp};

/// The size of page that hotrow itself walks tables in.
pub const PAGE_MAX: usize = 2000;
const LEDGER_STEP: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct OrderFilter {
    pub buyer: Option<Buyer>,
    pub status: Option<Status>,
}

/// A reserved order whose time is up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hold {
    pub expires_at: Timestamp,
    pub order: OrderId,
    /// `None` if this store has only a copy of the item.
    pub item: Option<ItemId>,
}

impl Decode for Hold {
    fn decode(row: &mut Row) -> Result<Self> {
        Ok(Self { expires_at: row.get()?, order: row.get()?, item: row.get()? })
    }
}

pub(super) fn count(limit: usize) -> Param<'static> {
    (limit as i64).into()
}

impl Store {
    /// Every item that has a row here. In `normal` that is every item.
    pub async fn item_ids(&self, after: Option<&ItemId>, limit: usize) -> Result<Vec<ItemId>> {
        self.query(Statement::ItemIds, &[after.map_or("", ItemId::as_str).into(), count(limit)]).await?.all()
    }

    pub async fn orders(
        &self,
        item: ItemNumber,
        filter: &OrderFilter,
        after: OrderId,
        limit: usize,
    ) -> Result<Vec<Order>> {
        let mut params = vec![item.0.into(), after.0.into(), Param::Text(filter.status.map(Into::into)), count(limit)];
        params.extend(filter.buyer.as_ref().map(|buyer| buyer.as_str().into()));
        let statement = if filter.buyer.is_some() { Statement::OrdersOfBuyer } else { Statement::Orders };
        self.query(statement, &params).await?.all()
    }

    /// All of these orders, sorted by id. Each must have a row.
    pub async fn orders_by_id(&self, item: &Item, ids: Vec<OrderId>) -> Result<Vec<Arc<Order>>> {
        if ids.is_empty() {
            return Ok(vec![]);
        }
        let wanted = Wanted::orders(ids);
        let mut orders = self.read(&item.id, &wanted).await?.map(|snapshot| snapshot.orders).unwrap_or_default();
        orders.sort_unstable_by_key(|order| order.id);
        match wanted.orders.iter().find(|id| orders.binary_search_by_key(*id, |order| order.id).is_err()) {
            Some(id) => Err(StoreError::Corrupt(format!("order {id} has no row in the store `{}`", self.name))),
            None => Ok(orders),
        }
    }

    pub async fn adjustment(&self, item: ItemNumber, key: &Key) -> Result<Option<Adjustment>> {
        Ok(self.query(Statement::Adjustment, &[item.0.into(), key.as_str().into()]).await?.all()?.pop())
    }

    pub async fn adjustments(&self, item: ItemNumber, after: Option<&Key>) -> Result<Vec<Adjustment>> {
        let params = [item.0.into(), after.map_or("", Key::as_str).into(), count(PAGE_MAX)];
        self.query(Statement::Adjustments, &params).await?.all()
    }

    /// The entries with a version in `after + 1 ..= through`.
    pub async fn ledger(&self, item: ItemNumber, after: i64, through: i64) -> Result<Vec<Entry>> {
        self.query(Statement::Ledger, &[item.0.into(), after.into(), through.into()]).await?.all()
    }

    /// The next entries after version `after`, up to `through`: as few as hold `events` events.
    pub async fn ledger_page(&self, item: ItemNumber, after: i64, through: i64, events: usize) -> Result<Vec<Entry>> {
        let (mut page, mut found) = (Vec::<Entry>::new(), 0);
        loop {
            let reached = after + page.len() as i64;
            if found >= events || reached >= through {
                return Ok(page);
            }
            // An entry holds one event or thousands, so the ones read so far size the next step.
            let likely = (events - found) * page.len() / found.max(1);
            let last = through.min(reached + likely.clamp(LEDGER_STEP, LEDGER_STEP * page.len().max(1)) as i64);
            let entries = self.ledger(item, reached, last).await?;
            if entries.len() as i64 != last - reached {
                return Err(StoreError::Corrupt(format!("the ledger lacks a version between {reached} and {last}")));
            }
            for entry in entries {
                if found < events {
                    found += entry.event_count();
                    page.push(entry);
                }
            }
        }
    }

    pub async fn due_holds(&self, now: Timestamp, after: &Hold) -> Result<Vec<Hold>> {
        let params = [now.0.into(), after.expires_at.0.into(), after.order.0.into(), count(PAGE_MAX)];
        self.query(Statement::DueHolds, &params).await?.all()
    }
}
