//! The status of each unfinished move, as its rows show it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Serialize;

use crate::domain::moves::{self, PlacementRow};
use crate::domain::{ItemId, Role, StoreName};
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

    async fn read(item: ItemId, stores: &[&Arc<Store>]) -> Result<Option<Self>> {
        let wanted = Wanted::item();
        let snapshots = try_join_all(stores.iter().map(|store| store.read(&item, &wanted))).await?;
        let mut rows = vec![];
        for (store, snapshot) in stores.iter().zip(snapshots) {
            rows.extend(snapshot.map(|snapshot| PlacementRow::of(store.name(), &snapshot)));
        }
        Ok(Self::of(item, &rows))
    }

    fn of(item: ItemId, rows: &[PlacementRow]) -> Option<Self> {
        // The latest move's row, and of its two the source's.
        let unfinished = rows.iter().filter(|row| row.placement.peer.is_some());
        let row = unfinished.max_by_key(|row| (row.placement.epoch, row.placement.role != Role::Incoming))?;
        let placement = &row.placement;
        let stage = match (placement.role, moves::owner_of(rows)) {
            (Role::Active, Ok(_)) => MoveState::Copying,
            (Role::Frozen, Ok(_)) => MoveState::Frozen,
            (Role::Moved, Ok(owner)) if owner.placement.epoch == placement.epoch => MoveState::Purging,
            (_, Ok(_)) => MoveState::Revoked,
            (_, Err(_)) if moves::finish_hand_over(rows).is_some() => MoveState::HandedOver,
            (_, Err(_)) => MoveState::Unclear,
        };

        let peer = placement.peer.as_ref()?;
        let peer_row = rows.iter().find(|other| other.store == *peer && other.placement.epoch >= placement.epoch);
        let this_end = (&row.store, row.version);
        let other_end = (peer, peer_row.map_or(0, |row| row.version));
        let is_the_copy = stage == MoveState::Revoked || placement.role == Role::Incoming;
        let (from, source_version) = if is_the_copy { other_end } else { this_end };
        let (to, copy_version) = if is_the_copy { this_end } else { other_end };
        Some(Self {
            item,
            from: from.clone(),
            to: to.clone(),
            stage,
            ledger_rows: source_version,
            ledger_rows_copied: copy_version.min(source_version),
            running: rows.iter().any(|row| row.placement.lease_holds(row.now)),
        })
    }
}
