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
    let (placement, epoch) = (&owner.placement, owner.placement.epoch);
    let turn = |turn, transition| Step::Turn { turn, store: owner.store.clone(), transition };
    let done = || Step::Done { owner: owner.store.clone() };
    let target = match (goal, &placement.peer) {
        (Goal::Abort, Some(_)) => return turn(Turn::Abort, placement.abort()),
        (Goal::MoveTo(goal), Some(peer)) if goal != peer => return Step::Busy { target: peer.clone() },
        (Goal::MoveTo(goal), None) if *goal != owner.store => return turn(Turn::Claim, placement.claim(goal)),
        (_, None) => return rows.iter().find_map(|row| clean_up(row, owner)).unwrap_or_else(done),
        (Goal::MoveTo(target), Some(_)) => target,
    };

    let link = Link { source: owner.store.clone(), target: target.clone(), epoch };
    let copy = match rows.iter().find(|row| row.store == *target) {
        Some(copy) if copy.placement.epoch == epoch => copy,
        earlier => return earlier.and_then(|row| clean_up(row, owner)).unwrap_or(Step::Prepare(link)),
    };
    match (placement.role, verified_epoch == Some(epoch)) {
        (Role::Active, true) => turn(Turn::Freeze, placement.freeze(owner.now)),
        (Role::Frozen, true) if copy.version == owner.version => {
            turn(Turn::HandOver, placement.hand_over(copy.version))
        }
        _ => Step::Follow { link, after: copy.version, through: owner.version },
    }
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
    rows.iter().find_map(|source| {
        let (target, transition) = source.placement.activation(source.version)?;
        let is_its_copy = |row: &&PlacementRow| {
            (&row.store, row.placement.role, row.placement.epoch) == (target, Role::Incoming, transition.epoch)
        };
        let copy = rows.iter().find(is_its_copy)?;
        Some(if copy.version < source.version {
            // Only a restore from a backup sets a copy back. The source has not been purged yet.
            let link = Link { source: source.store.clone(), target: target.clone(), epoch: transition.epoch };
            Step::Follow { link, after: copy.version, through: source.version }
        } else {
            Step::Turn { turn: Turn::Activate, store: target.clone(), transition }
        })
    })
}

/// The step for a row that an earlier move left unfinished. A copy is given up only once the owner
/// has moved past its epoch, which proves that it can never be handed the item.
fn clean_up(row: &PlacementRow, owner: &PlacementRow) -> Option<Step> {
    let (store, placement) = (row.store.clone(), &row.placement);
    match placement.role {
        Role::Incoming if placement.epoch < owner.placement.epoch => {
            Some(Step::Turn { turn: Turn::Retire, store, transition: placement.retire() })
        }
        Role::Moved if placement.peer.is_some() => Some(Step::Purge { store, finish: placement.purged() }),
        _ => None,
    }
}
