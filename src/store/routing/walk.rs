//! Reads every order once, in flat memory, also while items sell and move.

use std::sync::Arc;

use super::Stores;
use crate::domain::{Item, ItemId, ItemNumber, Order, OrderId};
use crate::store::driver::Statement;
use crate::store::rows::Stored;
use crate::store::{ROWS_PER_PAGE, Result, Store, StoreError};

/// The orders of small items that one statement reads.
const GROUP_ORDERS_MAX: usize = 4000;

pub trait OrderVisitor {
    type Error: From<StoreError>;

    /// Called once for each item, before its orders.
    fn item(&mut self);
    fn order(&mut self, item: &ItemId, order: &Order) -> Result<(), Self::Error>;
}

/// Items come in the order of their creation, and each one's orders by id.
pub async fn walk_orders<Visitor: OrderVisitor>(stores: &Stores, visitor: &mut Visitor) -> Result<(), Visitor::Error> {
    let normal = stores.normal();
    let mut done_through = ItemNumber(i64::MIN);
    loop {
        let group = orders_after(normal, done_through).await?;
        let cut_off = group.get(GROUP_ORDERS_MAX - 1).map(|(item, _)| *item);
        while cut_off.is_none_or(|cut_off| done_through < cut_off) {
            // Read after the orders. So an item that has still never moved had all of them in `normal` then.
            let items = normal.items().rows(done_through).await?;
            if items.is_empty() {
                return Ok(());
            }
            for (number, item) in items {
                let item = item?;
                let is_in_group = cut_off.is_none_or(|cut_off| number < cut_off);
                if is_in_group && item.placement.epoch == 0 && item.placement.owns() {
                    visitor.item();
                    let start = group.partition_point(|(of, _)| *of < number);
                    for (_, order) in group[start..].iter().take_while(|(of, _)| *of == number) {
                        visitor.order(&item.id, order)?;
                    }
                } else {
                    walk_item(stores, &item, visitor).await?;
                }
                done_through = number;
                if !is_in_group {
                    break;
                }
            }
        }
    }
}

/// Returns whether it came to the end, which it does not if the item is deleted.
pub async fn walk_item<Visitor: OrderVisitor>(
    stores: &Stores,
    Item { id, number, .. }: &Item,
    visitor: &mut Visitor,
) -> Result<bool, Visitor::Error> {
    visitor.item();
    let mut after = OrderId::default();
    loop {
        let page =
            |store: Arc<Store>, item: Item| async move { store.orders().page(item.number, after, ROWS_PER_PAGE).await };
        let found = stores.page(id, page).await?.filter(|(owned, _)| owned.snapshot.item.number == *number);
        let Some((_, orders)) = found else { return Ok(false) };
        for order in &orders {
            visitor.order(id, order)?;
        }
        let Some(last) = orders.get(ROWS_PER_PAGE - 1) else { return Ok(true) };
        after = last.id;
    }
}

async fn orders_after(store: &Store, item: ItemNumber) -> Result<Vec<(ItemNumber, Order)>> {
    let params = [(item.0 + 1).into(), i64::MAX.into(), GROUP_ORDERS_MAX.into()];
    let rows = store.query(Statement::OrdersOfItems, &params).await?.rows;
    rows.into_iter().map(|mut row| Ok((ItemNumber::decode(&mut row)?, Order::decode(&mut row)?))).collect()
}
