//! An item's adjustments.

use super::ROWS_PER_PAGE;
use crate::domain::{Adjustment, ItemNumber, Key, Timestamp};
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
        found.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        let position = |key: &Key| found.binary_search_by(|adjustment| adjustment.key.cmp(key)).ok();
        Ok(keys.iter().map(|key| position(key).map(|position| found[position].clone())).collect())
    }

    /// The oldest first.
    pub async fn list(
        &self,
        item: ItemNumber,
        after: Option<&(Timestamp, Key)>,
        limit: usize,
    ) -> Result<Vec<Adjustment>> {
        let (time, key) = after.map_or((i64::MIN, ""), |(time, key)| (time.0, key.as_str()));
        let params = [item.0.into(), time.into(), key.into(), limit.into()];
        rows::all_of_an_item(self.0.query(Statement::AdjustmentsByTime, &params).await?)
    }

    /// In the order of their keys.
    pub async fn page(&self, item: ItemNumber, after: Option<&Key>) -> Result<Vec<Adjustment>> {
        let params = [item.0.into(), after.map_or("", Key::as_str).into(), ROWS_PER_PAGE.into()];
        rows::all_of_an_item(self.0.query(Statement::Adjustments, &params).await?)
    }
}
