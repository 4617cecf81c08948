//! Lists of the items that have a row in a store.

use super::ROWS_PER_PAGE;
use crate::domain::{ItemId, ItemNumber, Timestamp};
use crate::store::driver::Statement;
use crate::store::{Result, Store};

const MOVES_LISTED_MAX: usize = 200;

pub struct Items<'a>(pub(in crate::store) &'a Store);

impl Items<'_> {
    /// A page of the items that have a row here. In `normal` that is every item.
    pub async fn page(&self, after: Option<&ItemId>, limit: usize) -> Result<Vec<ItemId>> {
        self.page_of(Statement::ItemIds, after, limit).await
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

    /// Those whose sale starts in this span, the soonest first.
    pub async fn starting(&self, from: Timestamp, until: Timestamp) -> Result<Vec<ItemId>> {
        self.0.query(Statement::StartingItems, &[from.0.into(), until.0.into(), ROWS_PER_PAGE.into()]).await?.all()
    }

    /// Those that have lost their own row, and left others behind.
    pub async fn strays(&self) -> Result<Vec<ItemNumber>> {
        self.0.query(Statement::Strays, &[]).await?.all()
    }

    async fn page_of(&self, list: Statement, after: Option<&ItemId>, limit: usize) -> Result<Vec<ItemId>> {
        self.0.query(list, &[after.map_or("", ItemId::as_str).into(), limit.into()]).await?.all()
    }

    async fn all_of(&self, list: Statement) -> Result<Vec<ItemId>> {
        let mut ids = vec![];
        loop {
            let page = self.page_of(list, ids.last(), ROWS_PER_PAGE).await?;
            if page.is_empty() {
                return Ok(ids);
            }
            ids.extend(page);
        }
    }
}
