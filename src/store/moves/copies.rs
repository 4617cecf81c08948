//! Copies an item's rows a page at a time, and purges them from the store that it has left.

use std::sync::Arc;

use crate::domain::{Adjustment, Counters, Entry, Event, Item, Key, Order, OrderId, Snapshot, Standing, StoreName};
use crate::store::driver::Statement;
use crate::store::rows::{self, TableBuilder};
use crate::store::{ROWS_PER_PAGE, Result, Store, StoreError};

/// Consecutive ledger entries, and the rows that they name as those are now.
#[derive(Default)]
pub struct CopyPage {
    pub entries: Vec<Entry>,
    pub orders: Vec<Arc<Order>>,
    /// Those that the orders count in. Unlike an order, a standing needs no revision: if an older one
    /// overwrites a newer, the change between them is in a later page.
    pub standings: Vec<Standing>,
    pub adjustments: Vec<Adjustment>,
}

/// How far a purge has come. Going on from here saves walking over the rows just deleted.
#[derive(Clone, Copy, Debug, Default)]
pub struct PurgeCursor {
    order: OrderId,
    version: i64,
}

pub struct Copies<'a>(pub(in crate::store) &'a Store);

impl Copies<'_> {
    /// On the source: the entries after `after`, up to a page or to `through`, with their rows.
    pub async fn read_page(&self, item: &Item, after: i64, through: i64) -> Result<CopyPage> {
        let entries = self.0.ledger().page(item.number, after, through, ROWS_PER_PAGE).await?;
        let ids = entries.iter().flat_map(Entry::orders).map(|(_, id)| id).collect();
        let orders = self.0.orders().by_id(item, ids).await?;
        let standings = self.0.standings().of_orders(item, &orders).await?;
        let adjustments = self.adjustments_named_in(item, &entries).await?;
        Ok(CopyPage { entries, orders, standings, adjustments })
    }

    async fn adjustments_named_in(&self, item: &Item, entries: &[Entry]) -> Result<Vec<Adjustment>> {
        let events = entries.iter().flat_map(|entry| &entry.events);
        let keys: Vec<_> =
            events.filter_map(|event| if let Event::Adjusted { key, .. } = event { Some(key) } else { None }).collect();
        let found = self.0.adjustments().by_key(item.number, &keys).await?;
        let no_row =
            |key: &Key| StoreError::Corrupt(format!("adjustment {:?} is in the ledger but has no row", key.as_str()));
        keys.into_iter().zip(found).map(|(key, adjustment)| adjustment.ok_or_else(|| no_row(key))).collect()
    }

    /// On the target: gives the item a row that is `incoming` at `epoch`, unless it has one that is not older.
    pub async fn prepare(&self, source: &Snapshot, from: &StoreName, epoch: i64) -> Result<()> {
        let params = [source.item.number.0.into(), epoch.into(), from.as_str().into()];
        if self.0.execute(Statement::Reopen, &params).await?.affected == 1 {
            return Ok(());
        }
        self.0.placements().insert(&[(source.item.incoming_from(from, epoch), &source.details)]).await
    }

    /// On the target. Fails with a conflict unless the row is `incoming` at `epoch`, and stands just before the page.
    pub async fn write_page(&self, source: &Snapshot, epoch: i64, page: &CopyPage) -> Result<()> {
        let (Some(first), Some(last)) = (page.entries.first(), page.entries.last()) else { return Ok(()) };
        let item = &source.item;
        let delta = page.entries.iter().fold(Counters::default(), |sum, entry| sum + entry.delta);
        let orders: Vec<_> = page.orders.iter().map(|order| (item.number, &**order)).collect();
        let adjustments: Vec<_> = page.adjustments.iter().map(|adjustment| (item.number, adjustment)).collect();
        let adjustments = rows::with_items(&adjustments).json();
        let standings = TableBuilder::of(&page.standings).with(|standing| standing).json();
        let entries = TableBuilder::of(&page.entries).with(|entry| entry).json();
        let revision = rows::revisions(&[(item, &source.details)]).json();
        let params = [
            item.number.0.into(),
            epoch.into(),
            (first.version - 1).into(),
            last.version.into(),
            delta.available.into(),
            delta.reserved.into(),
            delta.sold.into(),
            item.rules_revision.into(),
            rows::with_items(&orders).param(),
            standings.as_str().into(),
            adjustments.as_str().into(),
            entries.as_str().into(),
            revision.as_str().into(),
        ];
        self.0.execute(Statement::Copy, &params).await.map(drop)
    }

    /// Deletes a page of a `moved` or `deleted` item's rows. Returns how many orders went, or `None` when nothing is left.
    pub async fn purge_page(&self, item: &Item, cursor: &mut PurgeCursor) -> Result<Option<u64>> {
        let page = self.0.orders().extent(item.number, cursor.order, ROWS_PER_PAGE).await?;
        let last = page.last.unwrap_or(cursor.order);
        let params = [
            item.number.0.into(),
            item.placement.epoch.into(),
            cursor.order.0.into(),
            last.0.into(),
            cursor.version.into(),
            ROWS_PER_PAGE.into(),
        ];
        let other_rows: i64 = self.0.execute(Statement::Purge, &params).await?.one()?;
        *cursor = PurgeCursor { order: last, version: cursor.version + ROWS_PER_PAGE as i64 };
        let may_have_more = page.orders > 0 || other_rows > 0 || cursor.version < item.version;
        Ok(may_have_more.then_some(page.orders.unsigned_abs()))
    }
}
