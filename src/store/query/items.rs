//! Lists of the items that have a row in a store.

use super::ROWS_PER_PAGE;
use crate::domain::{Item, ItemId, ItemNumber, Timestamp};
use crate::store::driver::Statement;
use crate::store::rows::{Stored, columns};
use crate::store::{Result, Store};

const MOVES_LISTED_MAX: usize = 200;
/// The items that one statement looks at for strays.
const STRAY_WINDOW: usize = 20_000;
const STRAYS_LISTED_MAX: usize = 20;

struct StrayWindow {
    first_stray: Option<ItemNumber>,
    last: Option<ItemNumber>,
}

columns!(StrayWindow { first_stray, last });

pub struct Items<'a>(pub(in crate::store) &'a Store);

impl Items<'_> {
    /// A page of the items that have a row here. In `normal` that is every item.
    pub async fn page(&self, after: Option<&ItemId>, limit: usize) -> Result<Vec<ItemId>> {
        self.page_with_prefix("", after, limit).await
    }

    pub async fn page_with_prefix(&self, prefix: &str, after: Option<&ItemId>, limit: usize) -> Result<Vec<ItemId>> {
        let after = after.map_or("", ItemId::as_str);
        let params = [after.max(prefix).into(), limit.into(), after.into()];
        let mut ids: Vec<ItemId> = self.0.query(Statement::ItemIds, &params).await?.all()?;
        ids.retain(|id| id.as_str().starts_with(prefix));
        Ok(ids)
    }

    /// All that this store owns.
    pub async fn owned(&self) -> Result<Vec<ItemId>> {
        self.all_of(Statement::OwnedItems).await
    }

    /// All that this store knows to have been part of a move.
    pub async fn ever_moved(&self) -> Result<Vec<ItemId>> {
        self.all_of(Statement::TravelledItems).await
    }

    /// Those whose row here is part of an unfinished move.
    pub async fn moving(&self) -> Result<Vec<ItemId>> {
        self.0.query(Statement::MovingItems, &[MOVES_LISTED_MAX.into()]).await?.all()
    }

    /// Some whose deletion is unfinished here.
    pub async fn deleted(&self) -> Result<Vec<ItemId>> {
        self.0.query(Statement::DeletedItems, &[MOVES_LISTED_MAX.into()]).await?.all()
    }

    /// Those whose sale starts in this span, the soonest first.
    pub async fn starting(&self, from: Timestamp, until: Timestamp) -> Result<Vec<ItemId>> {
        self.0.query(Statement::StartingItems, &[from.0.into(), until.0.into(), ROWS_PER_PAGE.into()]).await?.all()
    }

    pub async fn count(&self) -> Result<u64> {
        Ok(self.0.query(Statement::CountItems, &[]).await?.one::<i64>()?.unsigned_abs())
    }

    /// A page of this store's rows by number, without their variants. One that cannot be decoded does not fail the others.
    pub async fn rows(&self, after: ItemNumber) -> Result<Vec<(ItemNumber, Result<Item>)>> {
        let reply = self.0.query(Statement::ItemRows, &[after.0.into(), ROWS_PER_PAGE.into()]).await?;
        reply.rows.into_iter().map(|mut row| Ok((ItemNumber::decode(&mut row)?, Item::decode(&mut row)))).collect()
    }

    /// Some that have lost their own row, and left others behind.
    pub async fn strays(&self) -> Result<Vec<ItemNumber>> {
        let mut strays = vec![];
        let mut after = ItemNumber(i64::MIN);
        while strays.len() < STRAYS_LISTED_MAX {
            let reply = self.0.query(Statement::Strays, &[after.0.into(), STRAY_WINDOW.into()]).await?;
            let StrayWindow { first_stray, last } = reply.one()?;
            strays.extend(first_stray);
            let Some(next_after) = first_stray.or(last) else { break };
            after = next_after;
        }
        Ok(strays)
    }

    async fn all_of(&self, list: Statement) -> Result<Vec<ItemId>> {
        let mut ids = vec![];
        loop {
            let params = [ids.last().map_or("", ItemId::as_str).into(), ROWS_PER_PAGE.into()];
            let page: Vec<ItemId> = self.0.query(list, &params).await?.all()?;
            if page.is_empty() {
                return Ok(ids);
            }
            ids.extend(page);
        }
    }
}
