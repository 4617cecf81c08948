//! The standings of an item's buyers.

use std::sync::Arc;

use super::{ROWS_PER_PAGE, Wanted};
use crate::domain::{Buyer, Item, ItemNumber, Order, Standing};
use crate::store::driver::Statement;
use crate::store::{Result, Store, rows};

pub struct Standings<'a>(pub(in crate::store) &'a Store);

impl Standings<'_> {
    /// In the order of their buyers.
    pub async fn page(&self, item: ItemNumber, after: Option<&Buyer>) -> Result<Vec<Standing>> {
        let params = [item.0.into(), after.map_or("", Buyer::as_str).into(), ROWS_PER_PAGE.into()];
        rows::all_of_an_item(self.0.query(Statement::Standings, &params).await?)
    }

    /// Those that these orders count in, and now and then another.
    pub async fn of_orders(&self, item: &Item, orders: &[Arc<Order>]) -> Result<Vec<Standing>> {
        let later_orders = orders.iter().filter(|order| !order.slot.is_for_first_order());
        let mut slots: Vec<_> = later_orders.map(|order| order.slot.range()).collect();
        if slots.is_empty() {
            return Ok(vec![]);
        }
        slots.sort_unstable();
        slots.dedup_by_key(|slot| slot.buyer_hash);
        let snapshot = self.0.read(&item.id, &Arc::new(Wanted { slots, ..Wanted::default() })).await?;
        Ok(snapshot.map(|snapshot| snapshot.standings).unwrap_or_default())
    }
}
