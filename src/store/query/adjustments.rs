//! An item's adjustments.

use super::ROWS_PER_PAGE;
use crate::domain::{Adjustment, ItemNumber, Key};
use crate::store::driver::Statement;
use crate::store::rows::{self, TableBuilder};
use crate::store::{Result, Store};

pub struct Adjustments<'a>(pub(in crate::store) &'a Store);

impl Adjustments<'_> {
    /// For each key, its adjustment if there is one.
    pub async fn by_key(&self, item: ItemNumber, keys: &[&Key]) -> Result<Vec<Option<Adjustment>>> {
        if keys.is_empty() {
            return Ok(vec![]);
        }
        let params = [item.0.into(), TableBuilder::of(keys).with(|key| *key).param()];
        let reply = self.0.query_for_sale(Statement::AdjustmentsByKey, &params).await?;
        let mut found: Vec<Adjustment> = rows::all_of_an_item(reply)?;
        found.sort_unstable_by(|one, other| one.request.key.cmp(&other.request.key));
        let position = |key: &Key| found.binary_search_by(|adjustment| adjustment.request.key.cmp(key)).ok();
        Ok(keys.iter().map(|key| position(key).map(|position| found[position].clone())).collect())
    }

    /// In the order of their keys.
    pub async fn page(&self, item: ItemNumber, after: Option<&Key>) -> Result<Vec<Adjustment>> {
        let params = [item.0.into(), after.map_or("", Key::as_str).into(), ROWS_PER_PAGE.into()];
        rows::all_of_an_item(self.0.query(Statement::Adjustments, &params).await?)
    }
}
