//! An item's orders.

use std::sync::Arc;

use super::Wanted;
use crate::domain::{
    Buyer, Erasure, Event, Item, ItemNumber, Line, Note, Order, OrderId, Quantity, Refund, Snapshot, Status,
};
use crate::store::driver::{Param, Statement};
use crate::store::rows::{self, columns};
use crate::store::{Result, Store, StoreError};

/// Orders to one statement of a count, so that none times out.
const COUNT_STEP: usize = 100_000;
/// The most orders that one page of a filtered list looks at.
const FILTER_WINDOW: usize = 20_000;
/// The slot index finds a buyer's orders, but not in the order of their ids. Up to this many are read and sorted.
const BUYER_ORDERS_SORTED_MAX: usize = 1000;
/// Ids in runs of this length, on average, are read as one range and not looked up one by one.
const RUN_LENGTH_WORTH_A_RANGE: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct OrderFilter {
    /// With the buyer's hash, by which the slot index finds their orders.
    pub buyer: Option<(Buyer, i64)>,
    pub status: Option<Status>,
}

impl OrderFilter {
    pub fn admits(&self, order: &Order) -> bool {
        let is_buyers = self.buyer.as_ref().is_none_or(|(buyer, _)| *buyer == order.buyer);
        is_buyers && self.status.is_none_or(|status| status == order.status)
    }
}

/// A page of a list. It may be short, or empty, and still not be the last.
#[derive(Default)]
pub struct OrderPage {
    pub orders: Vec<Order>,
    /// Where the next page starts, if there is one.
    pub next_after: Option<OrderId>,
}

impl OrderPage {
    /// `orders` were read with one to spare, which tells whether there are more.
    fn of(mut orders: Vec<Order>, limit: usize) -> Self {
        let next_after = (orders.len() > limit).then(|| orders[limit - 1].id);
        orders.truncate(limit);
        Self { orders, next_after }
    }
}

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

/// What an event shows of its order. Followers read every order of a sale, so each column counts.
pub struct OrderSummary {
    pub id: OrderId,
    pub buyer: Buyer,
    pub quantity: Quantity,
    pub reference: Option<Note>,
    pub lines: Vec<Line>,
    pub refunds: Vec<Refund>,
}

columns!(OrderSummary { id, buyer, quantity, reference, lines, refunds });

impl From<Arc<Order>> for OrderSummary {
    fn from(order: Arc<Order>) -> Self {
        let reference = order.reference().cloned();
        let Order { id, buyer, quantity, lines, refunds, .. } = Arc::unwrap_or_clone(order);
        Self { id, buyer, quantity, reference, lines, refunds }
    }
}

pub struct Orders<'a>(pub(in crate::store) &'a Store);

impl Orders<'_> {
    /// In the order of their ids.
    pub async fn page(&self, item: ItemNumber, after: OrderId, limit: usize) -> Result<Vec<Order>> {
        rows::all_of_an_item(self.0.query(Statement::Orders, &[item.0.into(), after.0.into(), limit.into()]).await?)
    }

    /// The same for a client, whose filter may match few orders of very many.
    pub async fn list(
        &self,
        item: ItemNumber,
        filter: &OrderFilter,
        after: OrderId,
        limit: usize,
    ) -> Result<OrderPage> {
        if filter.buyer.is_none() && filter.status.is_none() {
            return Ok(OrderPage::of(self.page(item, after, limit + 1).await?, limit));
        }
        if let Some((_, hash)) = filter.buyer {
            let mut orders = self.with_buyer_hash(item, hash, BUYER_ORDERS_SORTED_MAX + 1).await?;
            if orders.len() <= BUYER_ORDERS_SORTED_MAX {
                orders.retain(|order| order.id > after && filter.admits(order));
                orders.sort_unstable_by_key(|order| order.id);
                return Ok(OrderPage::of(orders, limit));
            }
        }
        self.filter_window(item, filter, after, limit).await
    }

    /// Any so many, in no order.
    pub async fn with_buyer_hash(&self, item: ItemNumber, hash: i64, limit: usize) -> Result<Vec<Order>> {
        rows::all_of_an_item(self.0.query(Statement::OrdersOfBuyer, &[item.0.into(), hash.into(), limit.into()]).await?)
    }

    /// Fails with a conflict if the item is in a move, or if it or the orders have changed since they were read.
    pub async fn erase(&self, Snapshot { item, now, .. }: &Snapshot, erasure: &Erasure) -> Result<()> {
        let events = serde_json::to_string(&[Event::Erased(erasure.orders.len())]).expect("events always serialize");
        let orders: Vec<_> = erasure.orders.iter().map(|order| (item.number, order)).collect();
        let orders = rows::with_items(&orders).json();
        let params = [
            item.number.0.into(),
            item.placement.epoch.into(),
            item.rules_revision.into(),
            now.0.into(),
            events.as_str().into(),
            erasure.standing.buyer.as_str().into(),
            erasure.standing.held.into(),
            erasure.standing.returned.into(),
            i64::from(erasure.is_last).into(),
            orders.as_str().into(),
        ];
        self.0.execute(Statement::Erase, &params).await.map(drop)
    }

    async fn filter_window(
        &self,
        item: ItemNumber,
        filter: &OrderFilter,
        after: OrderId,
        limit: usize,
    ) -> Result<OrderPage> {
        let window = self.extent(item, after, FILTER_WINDOW).await?;
        let Some(last) = window.last else { return Ok(OrderPage::default()) };
        let params = [
            item.0.into(),
            after.0.into(),
            last.0.into(),
            Param::Text(filter.status.map(Into::into)),
            Param::Text(filter.buyer.as_ref().map(|(buyer, _)| buyer.as_str())),
            (limit + 1).into(),
        ];
        let matches = rows::all_of_an_item(self.0.query(Statement::MatchingOrders, &params).await?)?;
        let mut page = OrderPage::of(matches, limit);
        if page.next_after.is_none() && window.orders == FILTER_WINDOW as i64 {
            page.next_after = Some(last);
        }
        Ok(page)
    }

    /// All of these orders, sorted by id. Each must have a row.
    pub async fn by_id(&self, item: &Item, mut ids: Vec<OrderId>) -> Result<Vec<Arc<Order>>> {
        ids.sort_unstable();
        ids.dedup();
        let mut orders = self.read_as_range(item.number, &ids).await?;
        let is_among = |orders: &[Arc<Order>], id: &OrderId| orders.binary_search_by_key(id, |order| order.id).is_ok();
        ids.retain(|id| !is_among(&orders, id));
        if ids.is_empty() {
            return Ok(orders);
        }
        let wanted = Wanted::orders(ids);
        orders.extend(self.0.read(&item.id, &wanted).await?.into_iter().flat_map(|snapshot| snapshot.orders));
        orders.sort_by_key(|order| order.id);
        match wanted.orders.iter().find(|id| !is_among(&orders, id)) {
            Some(id) => Err(StoreError::Corrupt(format!("order {id} has no row in the store `{}`", self.0.name))),
            None => Ok(orders),
        }
    }

    /// As many of the sorted `ids` as are cheap to get that way.
    async fn read_as_range(&self, item: ItemNumber, ids: &[OrderId]) -> Result<Vec<Arc<Order>>> {
        let Some(after) = start_of_range(ids) else { return Ok(vec![]) };
        let mut orders = self.page(item, after, ids.len()).await?;
        orders.retain(|order| ids.binary_search(&order.id).is_ok());
        Ok(orders.into_iter().map(Arc::new).collect())
    }

    /// As [`Self::by_id`], and perhaps some other orders too.
    pub async fn summaries(&self, item: &Item, mut ids: Vec<OrderId>) -> Result<Vec<OrderSummary>> {
        ids.sort_unstable();
        ids.dedup();
        let mut summaries = Vec::<OrderSummary>::new();
        if let Some(after) = start_of_range(&ids) {
            let params = [item.number.0.into(), after.0.into(), ids.len().into()];
            summaries = self.0.query(Statement::OrderSummaries, &params).await?.all()?;
        }
        ids.retain(|id| summaries.binary_search_by_key(id, |summary| summary.id).is_err());
        summaries.extend(self.by_id(item, ids).await?.into_iter().map(OrderSummary::from));
        summaries.sort_by_key(|summary| summary.id);
        Ok(summaries)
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
}

/// The id to read after, if these sorted ids are worth reading as a range. A busy item's batches lie side by side.
fn start_of_range(ids: &[OrderId]) -> Option<OrderId> {
    let runs = ids.chunk_by(|id, next| id.0 + 1 == next.0).count();
    let first = ids.first().filter(|_| ids.len() >= runs * RUN_LENGTH_WORTH_A_RANGE)?;
    Some(OrderId(first.0.saturating_sub(1)))
}
