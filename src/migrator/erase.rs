//! Erases a buyer from every store.
//!
//! An item's orders are erased only while no other store has rows of it. So a move is waited for or, if its
//! migrator is gone, ended. Each write is whole by itself, so a request that was cut short can be sent again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{MoveError, MoveStatus, Mover};
use crate::domain::moves::Goal;
use crate::domain::{Buyer, Erasure, ItemId, OrderId, Placement, Refusal, Status};
use crate::store::{OrderKey, Owned, ROWS_PER_PAGE, Result, StoreError, Stores, Wanted, find_orders, finish_deletions};

const ORDERS_PER_WRITE: usize = 500;
const ITEMS_AT_ONCE: usize = 4;
/// How long one item may go without progress.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum EraseError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the item {:?} is being moved or is very busy; send the request again later", .0.as_str())]
    Busy(ItemId),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub async fn erase_buyer(stores: &Arc<Stores>, buyer: &Buyer) -> Result<(), EraseError> {
    let items = items_of(stores, buyer).await?;
    let mut erasures = stream::iter(items).map(|item| erase_in(stores, item, buyer)).buffer_unordered(ITEMS_AT_ONCE);
    while let Some(erased) = erasures.next().await {
        erased?;
    }
    // A deleted item has no owner to ask, and its rows may not be gone yet.
    for store in stores.all() {
        finish_deletions(stores, store).await?;
    }
    Ok(())
}

/// Refuses a buyer who has a hold, before anything is written.
async fn items_of(stores: &Stores, buyer: &Buyer) -> Result<BTreeSet<ItemId>, EraseError> {
    let mut items = BTreeSet::new();
    let mut next_after = Some(OrderId::default());
    while let Some(after) = next_after {
        let page = find_orders(stores, OrderKey::Buyer(buyer), after, ROWS_PER_PAGE).await?;
        if page.orders.iter().any(|found| found.order.status == Status::Reserved) {
            return Err(Refusal::OrderIs(Status::Reserved).into());
        }
        items.extend(page.orders.iter().map(|found| found.item.id.clone()));
        next_after = page.next_after;
    }
    Ok(items)
}

async fn erase_in(stores: &Arc<Stores>, item: ItemId, buyer: &Buyer) -> Result<(), EraseError> {
    let mut progressed_at = Instant::now();
    // A live migrator has moments without a lease, so one look does not show that it is gone.
    let mut migrator_seen_at = Instant::now();
    while progressed_at.elapsed() < PATIENCE {
        let Some(owned) = stores.read(&item, &Wanted::item()).await? else { return Ok(()) };
        let has_ever_moved = owned.snapshot.item.placement.epoch > 0;
        let unfinished_move = if has_ever_moved { MoveStatus::of_item(stores, &item).await? } else { None };
        match unfinished_move {
            Some(status) if status.running => migrator_seen_at = Instant::now(),
            Some(_) if migrator_seen_at.elapsed() > Placement::FREEZE_LEASE => {
                end_move(stores, &item).await?;
                progressed_at = Instant::now();
            }
            Some(_) => {}
            None => match erase_some(stores, &owned, buyer).await {
                Ok(true) => return Ok(()),
                Ok(false) => {
                    progressed_at = Instant::now();
                    continue;
                }
                Err(EraseError::Store(StoreError::Conflict | StoreError::Locked)) => {}
                Err(error) => return Err(error),
            },
        }
        sleep(RETRY_PAUSE).await;
    }
    Err(EraseError::Busy(item))
}

/// Returns whether the item has no more of the buyer's orders.
async fn erase_some(stores: &Stores, Owned { store, snapshot }: &Owned, buyer: &Buyer) -> Result<bool, EraseError> {
    let hasher = stores.hasher();
    let orders =
        store.orders().with_buyer_hash(snapshot.item.number, hasher.hash(buyer.as_str()), ORDERS_PER_WRITE).await?;
    if orders.is_empty() {
        // Unless a move has purged them meanwhile.
        let now = store.read(&snapshot.item.id, &Wanted::item()).await?;
        return Ok(now.is_some_and(|now| now.item.placement == snapshot.item.placement));
    }
    // An emptied slot would hide the other buyer's order behind it from their retries.
    if orders.iter().any(|order| order.buyer != *buyer) {
        return Err(StoreError::Corrupt("a buyer to erase has the same hash as another".into()).into());
    }
    let erasure = Erasure::of(buyer, &orders, orders.len() < ORDERS_PER_WRITE, hasher, rand::random)?;
    store.orders().erase(snapshot, &erasure).await?;
    Ok(erasure.is_last)
}

/// Aborts it or, if it has been handed over, finishes it. Either way the rows of the store that lost are purged.
async fn end_move(stores: &Arc<Stores>, item: &ItemId) -> Result<()> {
    tracing::warn!(item = ?item.as_str(), "ending a stuck move, so that a buyer can be erased");
    match Mover::new(stores.clone(), item.clone(), Goal::Abort, None).run(&CancellationToken::new(), |_| ()).await {
        Ok(_) | Err(MoveError::NoSuchItem) => Ok(()),
        Err(MoveError::Store(_, error)) => Err(error),
        Err(other) => Err(StoreError::Corrupt(other.to_string())),
    }
}
