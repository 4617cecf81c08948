//! The status of each unfinished move, as its rows show it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Serialize;

use crate::domain::moves::{self, PlacementRow};
use crate::domain::{ItemId, Placement, Role, StoreName};
use crate::store::{Result, Store, Stores, Wanted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MoveState {
    Copying,
    Frozen,
    HandedOver,
    Purging,
    /// Aborted, and its copy is still there.
    Revoked,
    Unclear,
}

impl MoveState {
    /// The state of the move that left `placement` on one of the item's `rows`.
    fn of(placement: &Placement, rows: &[PlacementRow]) -> Self {
        let Ok(owner) = moves::owner_of(rows) else {
            return if moves::finish_hand_over(rows).is_some() { Self::HandedOver } else { Self::Unclear };
        };
        match placement.role {
            Role::Active => Self::Copying,
            Role::Frozen => Self::Frozen,
            Role::Moved if owner.placement.epoch == placement.epoch => Self::Purging,
            Role::Moved | Role::Incoming | Role::Deleted => Self::Revoked,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct MoveStatus {
    pub item: ItemId,
    pub from: StoreName,
    pub to: StoreName,
    pub stage: MoveState,
    pub ledger_rows: i64,
    pub ledger_rows_copied: i64,
    /// Whether a migrator has shown a sign of life within its lease.
    pub running: bool,
}

impl MoveStatus {
    /// Asks the healthy stores.
    pub async fn all(stores: &Stores) -> Result<Vec<Self>> {
        let healthy: Vec<_> = stores.all().iter().filter(|store| store.is_healthy()).collect();
        let mut items = vec![];
        for store in &healthy {
            items.extend(store.items().moving().await?);
        }
        items.sort_unstable();
        items.dedup();
        let statuses = try_join_all(items.into_iter().map(|item| Self::read(item, &healthy))).await?;
        Ok(statuses.into_iter().flatten().collect())
    }

    /// Looks twice if a move seems stuck, since a live migrator has moments without a lease.
    pub async fn settled(stores: &Stores) -> Result<Vec<Self>> {
        let first = Self::all(stores).await?;
        if first.iter().all(|status| status.running) {
            return Ok(first);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        Self::all(stores).await
    }

    /// Fails unless every store answers.
    pub(super) async fn of_item(stores: &Stores, item: &ItemId) -> Result<Option<Self>> {
        Self::read(item.clone(), &Vec::from_iter(stores.all())).await
    }

    async fn read(item: ItemId, stores: &[&Arc<Store>]) -> Result<Option<Self>> {
        let wanted = Wanted::item();
        let snapshots = try_join_all(stores.iter().map(|store| store.read(&item, &wanted))).await?;
        let mut rows = vec![];
        for (store, snapshot) in stores.iter().zip(snapshots) {
            if let Some(snapshot) = snapshot {
                rows.push(PlacementRow::of(store.name(), &snapshot));
            }
        }
        Ok(Self::of(item, &rows))
    }

    fn of(item: ItemId, rows: &[PlacementRow]) -> Option<Self> {
        if rows.iter().any(|row| row.placement.role == Role::Deleted) {
            return None;
        }
        // A move has up to two rows with a peer. Take the latest move's, and the source's if both have one.
        let unfinished = rows.iter().filter(|row| row.placement.peer.is_some());
        let row = unfinished.max_by_key(|row| (row.placement.epoch, row.placement.role != Role::Incoming))?;
        let placement = &row.placement;
        let stage = MoveState::of(placement, rows);

        let peer = placement.peer.as_ref()?;
        let peer_row = rows.iter().find(|other| other.store == *peer && other.placement.epoch >= placement.epoch);
        let peer_version = peer_row.map_or(0, |row| row.version);
        let row_is_the_copy = stage == MoveState::Revoked || placement.role == Role::Incoming;
        let source_version = if row_is_the_copy { peer_version } else { row.version };
        let copy_version = if row_is_the_copy { row.version } else { peer_version };
        Some(Self {
            item,
            from: if row_is_the_copy { peer.clone() } else { row.store.clone() },
            to: if row_is_the_copy { row.store.clone() } else { peer.clone() },
            stage,
            ledger_rows: source_version,
            ledger_rows_copied: copy_version.min(source_version),
            running: rows.iter().any(|row| row.placement.lease_holds(row.now)),
        })
    }
}
