//! The protocol that moves an item between stores, as a pure function: `(rows, goal) -> next step`.
//!
//! The rows are the whole state, so a migrator can die at any point and another carries on. They may
//! be stale, and a step may arrive late: every step is conditional on the epoch that it was planned for.

use super::{Placement, Role, Snapshot, StoreName, Timestamp, Transition};

/// What one store says about the item.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PlacementRow {
    pub store: StoreName,
    pub placement: Placement,
    pub version: i64,
    /// That store's clock.
    pub now: Timestamp,
}

impl PlacementRow {
    pub fn of(store: &StoreName, Snapshot { item, now, .. }: &Snapshot) -> Self {
        Self { store: store.clone(), placement: item.placement.clone(), version: item.version, now: *now }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Goal {
    MoveTo(StoreName),
    /// No move in flight, and nothing left behind by one.
    Abort,
}

/// A step that changes one row's placement and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Turn {
    Claim,
    Freeze,
    HandOver,
    Activate,
    Abort,
    Retire,
}

/// The two ends of one move.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub source: StoreName,
    pub target: StoreName,
    pub epoch: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Turn {
        turn: Turn,
        store: StoreName,
        transition: Transition,
    },
    /// Give the target an `incoming` row at version 0.
    Prepare(Link),
    /// Copy the ledger's versions in `after + 1 ..= through`, which may be none, and compare.
    Follow {
        link: Link,
        after: i64,
        through: i64,
    },
    /// Delete a `moved` row's orders, adjustments and ledger, then apply `finish`.
    Purge {
        store: StoreName,
        finish: Transition,
    },
    Done {
        owner: StoreName,
    },
    /// The item is on its way to another store than the goal's.
    Busy {
        target: StoreName,
    },
    /// The rows make no sense together. If they stay so, they were not written by this protocol alone.
    Unclear(Anomaly),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Anomaly {
    #[error("no store owns it")]
    NoOwner,
    #[error("both `{0}` and `{1}` own it")]
    TwoOwners(StoreName, StoreName),
    #[error("`{later}` knows of a later move or write than its owner `{owner}`")]
    OwnerIsBehind { owner: StoreName, later: StoreName },
}

/// `verified_epoch` is the move whose copy the migrator has compared and found close to the source.
pub fn next_step(rows: &[PlacementRow], goal: &Goal, verified_epoch: Option<i64>) -> Step {
    let owner = match owner_of(rows) {
        Ok(owner) => owner,
        Err(anomaly) => return finish_hand_over(rows).unwrap_or(Step::Unclear(anomaly)),
    };
    let placement = &owner.placement;
    match (goal, &placement.peer) {
        (Goal::Abort, Some(_)) => turn_on(owner, Turn::Abort, placement.abort()),
        (Goal::MoveTo(target), Some(peer)) if target == peer => continue_move(rows, owner, target, verified_epoch),
        (Goal::MoveTo(_), Some(peer)) => Step::Busy { target: peer.clone() },
        (Goal::MoveTo(target), None) if *target != owner.store => turn_on(owner, Turn::Claim, placement.claim(target)),
        // The goal is reached, but an earlier move may have left rows behind.
        (_, None) => match rows.iter().find_map(|row| clean_up(row, owner)) {
            Some(step) => step,
            None => Step::Done { owner: owner.store.clone() },
        },
    }
}

/// The step for a move that the owner has claimed and not yet handed over.
fn continue_move(rows: &[PlacementRow], owner: &PlacementRow, target: &StoreName, verified_epoch: Option<i64>) -> Step {
    let placement = &owner.placement;
    let link = Link { source: owner.store.clone(), target: target.clone(), epoch: placement.epoch };
    let Some(copy) = rows.iter().find(|row| row.store == *target) else { return Step::Prepare(link) };
    if copy.placement.epoch != link.epoch {
        // The target's row is from an earlier move.
        return clean_up(copy, owner).unwrap_or(Step::Prepare(link));
    }

    let is_verified = verified_epoch == Some(link.epoch);
    let has_caught_up = copy.version == owner.version;
    match placement.role {
        Role::Active if is_verified => turn_on(owner, Turn::Freeze, placement.freeze(owner.now)),
        Role::Frozen if is_verified && has_caught_up => {
            turn_on(owner, Turn::HandOver, placement.hand_over(copy.version))
        }
        _ => Step::Follow { link, after: copy.version, through: owner.version },
    }
}

fn turn_on(row: &PlacementRow, turn: Turn, transition: Transition) -> Step {
    Step::Turn { turn, store: row.store.clone(), transition }
}

pub fn owner_of(rows: &[PlacementRow]) -> Result<&PlacementRow, Anomaly> {
    let mut owners = rows.iter().filter(|row| row.placement.owns());
    let owner = owners.next().ok_or(Anomaly::NoOwner)?;
    if let Some(other) = owners.next() {
        return Err(Anomaly::TwoOwners(owner.store.clone(), other.store.clone()));
    }
    match rows.iter().find(|row| row.placement.epoch > owner.placement.epoch || row.version > owner.version) {
        Some(row) => Err(Anomaly::OwnerIsBehind { owner: owner.store.clone(), later: row.store.clone() }),
        None => Ok(owner),
    }
}

/// The step for a move that has passed its commit point and has no owner yet.
pub fn finish_hand_over(rows: &[PlacementRow]) -> Option<Step> {
    rows.iter().find_map(|source| finish_hand_over_from(source, rows))
}

fn finish_hand_over_from(source: &PlacementRow, rows: &[PlacementRow]) -> Option<Step> {
    let (target, activation) = source.placement.activation(source.version)?;
    let is_incoming = |placement: &Placement| placement.role == Role::Incoming && placement.epoch == activation.epoch;
    let copy = rows.iter().find(|row| row.store == *target && is_incoming(&row.placement))?;
    if copy.version < source.version {
        // Only a restore from a backup sets a copy back. The source has not been purged yet.
        let link = Link { source: source.store.clone(), target: target.clone(), epoch: activation.epoch };
        return Some(Step::Follow { link, after: copy.version, through: source.version });
    }
    Some(turn_on(copy, Turn::Activate, activation))
}

/// The step for a row that an earlier move left unfinished. A copy is given up only once the owner
/// has moved past its epoch, which proves that it can never be handed the item.
fn clean_up(row: &PlacementRow, owner: &PlacementRow) -> Option<Step> {
    let placement = &row.placement;
    match placement.role {
        Role::Incoming if placement.epoch < owner.placement.epoch => {
            Some(turn_on(row, Turn::Retire, placement.retire()))
        }
        Role::Moved if placement.peer.is_some() => {
            Some(Step::Purge { store: row.store.clone(), finish: placement.purged() })
        }
        _ => None,
    }
}
