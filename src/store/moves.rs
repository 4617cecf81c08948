//! The statements of a move, and the lists that the migrator works from.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::pages::count;
use super::sql::Statement;
use super::value::Columns;
use super::{PAGE_MAX, Result, Store, StoreError, Stores, Wanted, rows};
use crate::domain::{
    Adjustment, Counters, Entry, Event, Item, ItemId, ItemNumber, Order, OrderId, Placement, Role, Snapshot, StoreName,
    Timestamp,
};

const MOVES_LISTED_MAX: usize = 200;
const COUNT_STEP: usize = 100_000;

/// Consecutive ledger entries, and the rows that they name as those are now.
#[derive(Default)]
pub struct CopyPage {
    pub entries: Vec<Entry>,
    pub orders: Vec<Arc<Order>>,
    pub adjustments: Vec<Adjustment>,
}

/// How far a purge has come. Going on from here saves walking over the rows just deleted.
#[derive(Clone, Copy, Debug, Default)]
pub struct PurgeCursor {
    order: OrderId,
    version: i64,
}

/// An item with a row that is part of an unfinished move.
pub struct MoveInFlight {
    pub item: ItemId,
    /// The item's row in each store that has one and answered.
    pub rows: Vec<(StoreName, Snapshot)>,
}

impl Store {
    /// The entries after `after`, up to a page or to `through`, with their rows.
    pub async fn copy_page(&self, item: &Item, after: i64, through: i64) -> Result<CopyPage> {
        let entries = self.ledger_page(item.number, after, through, PAGE_MAX).await?;
        let ids = entries.iter().flat_map(Entry::orders).map(|(_, id)| id).collect();
        let orders = self.orders_by_id(item, ids).await?;
        let mut adjustments = vec![];
        for event in entries.iter().flat_map(|entry| &entry.events) {
            if let Event::Adjusted { key, .. } = event {
                let missing =
                    || StoreError::Corrupt(format!("adjustment {:?} is in the ledger but has no row", key.as_str()));
                adjustments.push(self.adjustment(item.number, key).await?.ok_or_else(missing)?);
            }
        }
        Ok(CopyPage { entries, orders, adjustments })
    }

    /// Gives an item a row here that is `incoming` at `epoch`, unless it has one that is not older.
    pub async fn prepare_copy(&self, source: &Snapshot, from: &StoreName, epoch: i64) -> Result<()> {
        let params = [source.item.number.0.into(), epoch.into(), from.as_str().into()];
        if self.execute(Statement::Reopen, &params).await?.affected == 1 {
            return Ok(());
        }
        let item = Item { placement: Placement::new(Role::Incoming, epoch, Some(from.clone())), ..source.item.clone() };
        self.insert_items(&[(item, source.details.clone())]).await
    }

    /// Fails with a conflict unless the row is `incoming` at `epoch`, and stands just before the page.
    pub async fn apply_page(&self, source: &Snapshot, epoch: i64, page: &CopyPage) -> Result<()> {
        let (Some(first), Some(last)) = (page.entries.first(), page.entries.last()) else { return Ok(()) };
        let item = source.item.number;
        let delta = page.entries.iter().fold(Counters::default(), |sum, entry| sum + entry.delta);
        let orders: Vec<_> = page.orders.iter().map(|order| (item, &**order)).collect();
        let adjustments =
            rows::adjustments(&page.adjustments.iter().map(|adjustment| (item, adjustment)).collect::<Vec<_>>());
        let entries: Vec<_> = page.entries.iter().map(|entry| (entry, rows::events_text(&entry.events))).collect();
        let entries = Columns::of(&entries)
            .int(|(entry, _)| entry.version)
            .int(|(entry, _)| entry.at.0)
            .int(|(entry, _)| entry.delta.available)
            .int(|(entry, _)| entry.delta.reserved)
            .int(|(entry, _)| entry.delta.sold)
            .text(|(_, events)| events.as_str())
            .json();
        let revision = rows::revisions(&[source], |source| (item, &source.item.rules, &source.details)).json();
        let Counters { available, reserved, sold } = delta;
        let numbers =
            [item.0, epoch, first.version - 1, last.version, available, reserved, sold, source.item.rules_revision];
        let tables = [&adjustments, &entries, &revision].map(|json| json.as_str().into());
        let orders = rows::new_orders(&orders).with_revisions().param();
        let params: Vec<_> = numbers.into_iter().map(Into::into).chain([orders]).chain(tables).collect();
        self.execute(Statement::Copy, &params).await.map(drop)
    }

    /// Deletes a page of a `moved` item's rows. Returns how many orders went, or `None` when nothing is left.
    pub async fn purge_page(&self, item: &Item, cursor: &mut PurgeCursor) -> Result<Option<u64>> {
        let (orders, last) = self.count_page(item.number, cursor.order, PAGE_MAX).await?;
        let last = last.unwrap_or(cursor.order);
        let numbers = [item.number.0, item.placement.epoch, cursor.order.0, last.0, cursor.version, PAGE_MAX as i64];
        let adjustments: i64 = self.execute(Statement::Purge, &numbers.map(Into::into)).await?.only()?.get()?;
        *cursor = PurgeCursor { order: last, version: cursor.version + PAGE_MAX as i64 };
        Ok((orders > 0 || adjustments > 0 || cursor.version < item.version).then_some(orders))
    }

    async fn count_page(&self, item: ItemNumber, after: OrderId, limit: usize) -> Result<(u64, Option<OrderId>)> {
        let mut row =
            self.query(Statement::CountOrders, &[item.0.into(), after.0.into(), count(limit)]).await?.only()?;
        Ok((row.get::<i64>()?.unsigned_abs(), row.get()?))
    }

    pub async fn count_orders(&self, item: ItemNumber) -> Result<u64> {
        let (mut total, mut after) = (0, OrderId::default());
        loop {
            let (orders, last) = self.count_page(item, after, COUNT_STEP).await?;
            total += orders;
            match last {
                Some(last) if orders == COUNT_STEP as u64 => after = last,
                _ => return Ok(total),
            }
        }
    }

    /// All the items that this store owns.
    pub async fn owned_items(&self) -> Result<Vec<ItemId>> {
        self.all_ids(Statement::OwnedItems).await
    }

    async fn all_ids(&self, statement: Statement) -> Result<Vec<ItemId>> {
        let mut ids = Vec::<ItemId>::new();
        loop {
            let page =
                self.query(statement, &[ids.last().map_or("", ItemId::as_str).into(), count(PAGE_MAX)]).await?.all()?;
            if page.is_empty() {
                return Ok(ids);
            }
            ids.extend(page);
        }
    }

    pub async fn items_starting(&self, from: Timestamp, until: Timestamp) -> Result<Vec<ItemId>> {
        self.query(Statement::StartingItems, &[from.0.into(), until.0.into(), count(PAGE_MAX)]).await?.all()
    }

    /// The items that `watch` leaves alone. Asked of `normal`.
    pub async fn pins(&self) -> Result<Vec<ItemId>> {
        self.query(Statement::Pins, &[]).await?.all()
    }

    pub async fn set_pinned(&self, item: &ItemId, pinned: bool) -> Result<()> {
        match self.execute(if pinned { Statement::Pin } else { Statement::Unpin }, &[item.as_str().into()]).await {
            Ok(_) | Err(StoreError::Conflict) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Stores {
    /// Every item that some store knows to have been part of a move.
    pub async fn travelled_items(&self) -> Result<Vec<ItemId>> {
        let mut items =
            try_join_all(self.all().iter().map(|store| store.all_ids(Statement::TravelledItems))).await?.concat();
        items.sort_unstable();
        items.dedup();
        Ok(items)
    }

    /// Asks the healthy stores.
    pub async fn moves_in_flight(&self) -> Result<Vec<MoveInFlight>> {
        let stores: Vec<_> = self.all().iter().filter(|store| store.is_healthy()).collect();
        let mut items: Vec<ItemId> = vec![];
        for store in &stores {
            items.extend(store.query(Statement::MovingItems, &[count(MOVES_LISTED_MAX)]).await?.all()?);
        }
        items.sort_unstable();
        items.dedup();
        let (stores, wanted) = (&stores, &Wanted::item());
        try_join_all(items.into_iter().map(|item| async move {
            let rows = try_join_all(stores.iter().map(|store| store.read(&item, wanted))).await?;
            let rows = stores.iter().zip(rows).filter_map(|(store, row)| Some((store.name.clone(), row?))).collect();
            Ok(MoveInFlight { item, rows })
        }))
        .await
    }
}
