//! An item's adjustments.

use super::ROWS_PER_PAGE;
use crate::domain::{Adjustment, ItemNumber, Key};
use crate::store::driver::Statement;
use crate::store::{Result, Store, rows};

pub struct Adjustments<'a>(pub(in crate::store) &'a Store);

impl Adjustments<'_> {
    pub async fn by_key(&self, item: ItemNumber, key: &Key) -> Result<Option<Adjustment>> {
        let reply = self.0.query_for_sale(Statement::Adjustment, &[item.0.into(), key.as_str().into()]).await?;
        Ok(rows::all_of_an_item(reply)?.pop())
    }

    /// In the order of their keys.
    pub async fn page(&self, item: ItemNumber, after: Option<&Key>) -> Result<Vec<Adjustment>> {
        let params = [item.0.into(), after.map_or("", Key::as_str).into(), ROWS_PER_PAGE.into()];
        rows::all_of_an_item(self.0.query(Statement::Adjustments, &params).await?)
    }
}
