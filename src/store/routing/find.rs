//! Finds orders without knowing their item.
//!
//! Each store names the orders that it has a row for, as an owner or not, and those are then read from their items'
//! owners. So a copy's row is never shown, and an order in mid-move appears once.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;

use super::{NORMAL, Stores};
use crate::domain::{Buyer, Item, ItemId, Note, Order, OrderId};
use crate::store::driver::{Param, Statement};
use crate::store::rows::columns;
use crate::store::{Result, Store, Wanted};

/// One look can miss an order that is moving: in the target before it is copied, and in the source after its purge.
/// The next look then finds it in the target.
const LOOKS: usize = 2;

#[derive(Clone, Copy)]
pub enum OrderKey<'a> {
    Buyer(&'a Buyer),
    Reference(&'a Note),
}

pub struct FoundOrder {
    pub item: Arc<Item>,
    pub order: Arc<Order>,
}

/// A page may be short, or empty, and still not be the last.
pub struct FoundPage {
    pub orders: Vec<FoundOrder>,
    pub next_after: Option<OrderId>,
}

/// The item is `None` if it has just been deleted.
struct Candidate {
    order: OrderId,
    item: Option<ItemId>,
}

columns!(Candidate { order, item });

/// Fails only if no store has the order and one did not answer.
pub async fn find_order(stores: &Stores, id: OrderId) -> Result<Option<FoundOrder>> {
    let look = async |store: &Store| {
        let statement = if is_normal(store) { Statement::FindOrder } else { Statement::ProbeOrder };
        let candidates = store.query(statement, &[id.0.into()]).await?.all()?;
        Ok(read_from_owners(stores, candidates).await?.pop())
    };
    for _ in 0..LOOKS {
        let mut answers: FuturesUnordered<_> = stores.all().iter().map(|store| look(store)).collect();
        let mut failure = None;
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(Some(found)) => return Ok(Some(found)),
                Ok(None) => {}
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure {
            return Err(error);
        }
    }
    Ok(None)
}

/// By id. Fails unless every store answers.
pub async fn find_orders(stores: &Stores, key: OrderKey<'_>, after: OrderId, limit: usize) -> Result<FoundPage> {
    let mut items_by_order = BTreeMap::new();
    for _ in 0..LOOKS {
        let looks = stores.all().iter().map(|store| candidates_in(stores, store, key, after, limit + 1));
        let candidates = try_join_all(looks).await?.into_iter().flatten();
        items_by_order.extend(candidates.map(|Candidate { order, item }| (order, item)));
    }
    let has_more = items_by_order.len() > limit;
    let page: Vec<_> = items_by_order.into_iter().take(limit).map(|(order, item)| Candidate { order, item }).collect();
    let next_after = page.last().filter(|_| has_more).map(|last| last.order);

    let mut orders = read_from_owners(stores, page).await?;
    // Hashes can collide, and a copy can have an older reference.
    orders.retain(|found| match key {
        OrderKey::Buyer(buyer) => found.order.buyer == *buyer,
        OrderKey::Reference(reference) => found.order.reference() == Some(reference),
    });
    orders.sort_unstable_by_key(|found| found.order.id);
    Ok(FoundPage { orders, next_after })
}

async fn candidates_in(
    stores: &Stores,
    store: &Store,
    key: OrderKey<'_>,
    after: OrderId,
    limit: usize,
) -> Result<Vec<Candidate>> {
    let (statement, value): (_, Param) = match key {
        OrderKey::Buyer(buyer) => {
            let statement = if is_normal(store) { Statement::FindBuyer } else { Statement::ProbeBuyer };
            (statement, stores.hasher().hash(buyer.as_str()).into())
        }
        OrderKey::Reference(reference) => (Statement::FindReference, reference.as_str().into()),
    };
    store.query(statement, &[value, after.0.into(), limit.into()]).await?.all()
}

async fn read_from_owners(stores: &Stores, candidates: Vec<Candidate>) -> Result<Vec<FoundOrder>> {
    let mut orders_by_item = BTreeMap::<_, Vec<_>>::new();
    for Candidate { order, item } in candidates {
        if let Some(item) = item {
            orders_by_item.entry(item).or_default().push(order);
        }
    }
    let read = async |(item, orders): (ItemId, _)| stores.read(&item, &Wanted::orders(orders)).await;
    let mut found = vec![];
    for owned in try_join_all(orders_by_item.into_iter().map(read)).await?.into_iter().flatten() {
        let item = Arc::new(owned.snapshot.item);
        found.extend(owned.snapshot.orders.into_iter().map(|order| FoundOrder { item: item.clone(), order }));
    }
    Ok(found)
}

fn is_normal(store: &Store) -> bool {
    store.name.as_str() == NORMAL
}
