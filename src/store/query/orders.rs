//! An item's orders, and the holds that are due.

use std::sync::Arc;

use super::{ROWS_PER_PAGE, Wanted};
use crate::domain::{Buyer, Item, ItemId, ItemNumber, Order, OrderId, Status, Timestamp};
use crate::store::driver::{Param, Statement};
use crate::store::rows::{self, columns};
use crate::store::{Result, Store, StoreError};

/// Orders to one statement of a count, so that none times out.
const COUNT_STEP: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct OrderFilter {
    /// With the buyer's hash, by which the slot index finds their orders.
    pub buyer: Option<(Buyer, i64)>,
    pub status: Option<Status>,
}

/// A reserved order whose time is up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DueHold {
    pub expires_at: Timestamp,
    pub order: OrderId,
    /// `None` if this store has only a copy of the item.
    pub item: Option<ItemId>,
}

columns!(DueHold { expires_at, order, item });

/// How many orders a page holds, and its last.
pub(in crate::store) struct PageExtent {
    pub orders: i64,
    pub last: Option<OrderId>,
}

columns!(PageExtent { orders, last });

/// The buyers of a page of orders.
pub struct BuyerHashes {
    pub last: Option<OrderId>,
    pub hashes: Option<Vec<i64>>,
}

columns!(BuyerHashes { last, hashes });

pub struct Orders<'a>(pub(in crate::store) &'a Store);

impl Orders<'_> {
    pub async fn page(
        &self,
        item: ItemNumber,
        filter: &OrderFilter,
        after: OrderId,
        limit: usize,
    ) -> Result<Vec<Order>> {
        let mut params = vec![item.0.into(), after.0.into(), Param::Text(filter.status.map(Into::into)), limit.into()];
        let mut statement = Statement::Orders;
        if let Some((buyer, hash)) = &filter.buyer {
            statement = Statement::OrdersOfBuyer;
            params.extend([buyer.as_str().into(), (*hash).into()]);
        }
        rows::all_of_an_item(self.0.query(statement, &params).await?)
    }

    /// All of these orders, sorted by id. Each must have a row.
    pub async fn by_id(&self, item: &Item, ids: Vec<OrderId>) -> Result<Vec<Arc<Order>>> {
        if ids.is_empty() {
            return Ok(vec![]);
        }
        let wanted = Wanted::orders(ids);
        let mut orders = self.0.read(&item.id, &wanted).await?.map(|snapshot| snapshot.orders).unwrap_or_default();
        orders.sort_unstable_by_key(|order| order.id);
        match wanted.orders.iter().find(|id| orders.binary_search_by_key(*id, |order| order.id).is_err()) {
            Some(id) => Err(StoreError::Corrupt(format!("order {id} has no row in the store `{}`", self.0.name))),
            None => Ok(orders),
        }
    }

    pub async fn buyer_hashes(&self, item: ItemNumber, after: OrderId, limit: usize) -> Result<BuyerHashes> {
        self.0.query(Statement::BuyerHashes, &[item.0.into(), after.0.into(), limit.into()]).await?.one()
    }

    pub async fn count(&self, item: ItemNumber) -> Result<u64> {
        let mut total = 0;
        let mut after = OrderId::default();
        loop {
            let page = self.extent(item, after, COUNT_STEP).await?;
            total += page.orders.unsigned_abs();
            match page.last {
                Some(last) if page.orders == COUNT_STEP as i64 => after = last,
                _ => return Ok(total),
            }
        }
    }

    pub(in crate::store) async fn extent(&self, item: ItemNumber, after: OrderId, limit: usize) -> Result<PageExtent> {
        self.0.query(Statement::CountOrders, &[item.0.into(), after.0.into(), limit.into()]).await?.one()
    }

    /// A page of the holds of all items, the longest overdue first.
    pub async fn due(&self, now: Timestamp, after: &DueHold) -> Result<Vec<DueHold>> {
        let params = [now.0.into(), after.expires_at.0.into(), after.order.0.into(), ROWS_PER_PAGE.into()];
        self.0.query(Statement::DueHolds, &params).await?.all()
    }
}
