//! A move in flight, as its rows show it.

use std::time::Duration;

use serde::Serialize;

use crate::domain::moves::{self, Row};
use crate::domain::{ItemId, Role, StoreName};
use crate::store::{MoveInFlight, Result, Stores};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FlightStage {
    Copying,
    Frozen,
    HandedOver,
    Purging,
    /// Aborted, and its copy is still there.
    Revoked,
    Unclear,
}

#[derive(Clone, Debug, Serialize)]
pub struct Flight {
    pub item: ItemId,
    pub from: StoreName,
    pub to: StoreName,
    pub stage: FlightStage,
    pub ledger_rows: i64,
    pub ledger_rows_copied: i64,
    /// Whether a migrator has shown a sign of life within its lease.
    pub running: bool,
}

impl Flight {
    pub async fn all(stores: &Stores) -> Result<Vec<Self>> {
        Ok(stores.moves_in_flight().await?.into_iter().filter_map(Self::of).collect())
    }

    /// Looks twice if a move seems stuck, since a live migrator has moments without a lease.
    pub async fn settled(stores: &Stores) -> Result<Vec<Self>> {
        let first = Self::all(stores).await?;
        if first.iter().all(|flight| flight.running) {
            return Ok(first);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        Self::all(stores).await
    }

    fn of(MoveInFlight { item, rows }: MoveInFlight) -> Option<Self> {
        let rows: Vec<_> = rows.iter().map(|(store, snapshot)| Row::of(store, snapshot)).collect();
        let unfinished = rows.iter().filter(|row| row.placement.peer.is_some());
        let row = unfinished.max_by_key(|row| (row.placement.epoch, row.placement.role != Role::Incoming))?;
        let (placement, peer) = (&row.placement, row.placement.peer.clone()?);
        let stage = match (placement.role, moves::owner_of(&rows)) {
            (Role::Active, Ok(_)) => FlightStage::Copying,
            (Role::Frozen, Ok(_)) => FlightStage::Frozen,
            (Role::Moved, Ok(owner)) if owner.placement.epoch == placement.epoch => FlightStage::Purging,
            (_, Ok(_)) => FlightStage::Revoked,
            (_, Err(_)) if moves::finish_hand_over(&rows).is_some() => FlightStage::HandedOver,
            (_, Err(_)) => FlightStage::Unclear,
        };
        let peer_version =
            rows.iter().find(|it| it.store == peer && it.placement.epoch >= placement.epoch).map_or(0, |it| it.version);
        let (mut source, mut target) = ((row.store.clone(), row.version), (peer, peer_version));
        if stage == FlightStage::Revoked || placement.role == Role::Incoming {
            (source, target) = (target, source);
        }
        let running = rows.iter().any(|row| row.placement.lease_holds(row.now));
        Some(Self {
            item,
            from: source.0,
            to: target.0,
            stage,
            ledger_rows: source.1,
            ledger_rows_copied: target.1.min(source.1),
            running,
        })
    }
}
