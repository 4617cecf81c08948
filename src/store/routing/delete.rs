//! Deleting an item. The rows are the only state, so any instance can finish what another began.
//!
//! | Step | If the instance dies here |
//! |---|---|
//! | Mark the owner's row `deleted`: the commit point | The item is gone, and its id is still taken |
//! | Mark the row in `normal` | The same |
//! | In each store: mark any copy, purge it in pages, and remove its row | The same |
//! | `normal` comes last, and frees the id | |
//!
//! So a row of the old item never meets one of the next with that id.

use std::time::Duration;

use super::Stores;
use crate::domain::{Item, ItemId, Refusal, Role};
use crate::store::driver::Statement;
use crate::store::{PurgeCursor, Result, Store, StoreError, Wanted};

/// A step fails when a sale, a move or another deleter comes first, and the next look shows what they did.
const TRIES_MAX: usize = 20;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Returns once the id is free. After [`StoreError::Unknown`] the item may be gone, and its rows then go later.
pub async fn delete_item(stores: &Stores, id: &ItemId, with_orders: bool) -> Result<Result<(), Refusal>> {
    // A store that is down should fail the request before anything is written.
    for store in stores.all() {
        store.clock().await?;
    }
    for _ in 0..TRIES_MAX {
        let item = match stores.read(id, &Wanted::item()).await? {
            Some(owned) => {
                let item = owned.snapshot.item;
                if let Err(refusal) = item.check_deletable(with_orders) {
                    return Ok(Err(refusal));
                }
                let params = [item.number.0.into(), owned.store.name.as_str().into(), i64::from(with_orders).into()];
                if owned.store.execute(Statement::MarkDeleted, &params).await?.affected == 0 {
                    continue;
                }
                item
            }
            None => match find_deleted_row(stores, id).await? {
                Some(item) => item,
                None => return Ok(Err(Refusal::NoSuchItem)),
            },
        };
        let unfinished = |error| StoreError::Unknown(format!("deleted, but its rows are not gone yet: {error}"));
        return remove_everywhere(stores, &item).await.map(Ok).map_err(unfinished);
    }
    Err(StoreError::Unavailable("the item keeps changing".into()))
}

/// Finishes the deletions that have a row in this store.
pub async fn finish_deletions(stores: &Stores, store: &Store) -> Result<()> {
    let mut outcome = Ok(());
    for id in store.items().deleted().await? {
        if let Some(item) = deleted_row(store, &id).await? {
            // One that fails must not keep the others waiting.
            outcome = outcome.and(remove_everywhere(stores, &item).await);
        }
    }
    outcome
}

async fn find_deleted_row(stores: &Stores, id: &ItemId) -> Result<Option<Item>> {
    for store in stores.all() {
        if let Some(item) = deleted_row(store, id).await? {
            return Ok(Some(item));
        }
    }
    Ok(None)
}

async fn deleted_row(store: &Store, id: &ItemId) -> Result<Option<Item>> {
    let row = store.read(id, &Wanted::item()).await?.map(|snapshot| snapshot.item);
    Ok(row.filter(|item| item.placement.role == Role::Deleted))
}

async fn remove_everywhere(stores: &Stores, item: &Item) -> Result<()> {
    mark_row(stores.normal(), item).await?;
    for store in stores.all().iter().rev() {
        let mut cursor = PurgeCursor::default();
        let mut tries = 0;
        while let Err(error) = remove_from(store, item, &mut cursor).await {
            tries += 1;
            if tries == TRIES_MAX || !matches!(error, StoreError::Conflict | StoreError::Locked) {
                return Err(error);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
    Ok(())
}

async fn remove_from(store: &Store, item: &Item, cursor: &mut PurgeCursor) -> Result<()> {
    let row = mark_row(store, item).await?;
    if let Some(row) = &row {
        while store.copies().purge_page(row, cursor).await?.is_some() {}
    }
    store.execute(Statement::RemoveItem, &[item.number.0.into(), i64::from(row.is_some()).into()]).await.map(drop)
}

/// Returns the item's row in this store, if it has one, once that says `deleted`.
async fn mark_row(store: &Store, item: &Item) -> Result<Option<Item>> {
    for _ in 0..TRIES_MAX {
        let row = store.read(&item.id, &Wanted::item()).await?.map(|snapshot| snapshot.item);
        let Some(row) = row.filter(|row| row.number == item.number) else { return Ok(None) };
        if row.placement.role == Role::Deleted {
            return Ok(Some(row));
        }
        if row.placement.owns() {
            return Err(StoreError::Corrupt(format!("the store `{}` owns an item that was deleted", store.name)));
        }
        store.placements().apply(row.number, &row.placement.delete(&store.name)).await?;
    }
    Err(StoreError::Conflict)
}
