//! Moves items between stores while they sell. The protocol is [`crate::domain::moves`]; this module
//! carries its steps out, and judges when a copy is good enough to cut over. It also erases buyers, which must
//! leave no copy behind.

mod compare;
mod erase;
mod follow;
mod mover;
mod pace;
mod preflight;
mod progress;
mod status;
mod survey;
mod verify;
mod watch;

pub use erase::{EraseError, erase_buyer};
pub use mover::Mover;
pub use preflight::{Preview, preview};
pub use progress::{Progress, Stage, Summary};
pub use status::{MoveState, MoveStatus};
pub use verify::{ever_moved, verify};
pub use watch::{PlannedMove, Policy, Situation, Watcher, hottest};

use crate::domain::moves::Anomaly;
use crate::domain::{Invalid, StoreName};
use crate::store::{AuditError, StoreError};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MoveError {
    #[error("there is no such item")]
    NoSuchItem,
    #[error("the store `{0}` has the row of a deleted item with this id; the runbook says how to remove it")]
    Leftover(StoreName),
    #[error(transparent)]
    NoSuchStore(#[from] Invalid),
    #[error("it is being moved to `{0}`; finish that move, or revoke it with `hotspot-migrator abort`")]
    Busy(StoreName),
    #[error("the move was revoked by someone else")]
    Revoked,
    #[error(
        "the instance at {instance} does not know the store `{store}`; add it to that instance's configuration and restart it"
    )]
    UnknownToInstance { instance: String, store: StoreName },
    #[error("{0}; `hotspot-migrator verify` says more")]
    Anomaly(Anomaly),
    #[error(
        "the copy differs from the source, which goes on selling: {0}. Run `hotrow audit`, then `hotspot-migrator abort`"
    )]
    Differs(String),
    #[error("store `{0}`: {1}")]
    Store(StoreName, StoreError),
    #[error(transparent)]
    Audit(AuditError),
    #[error(
        "the stores are too slow to cut over within the freeze lease; the item is selling, so try again when they are less busy"
    )]
    TooSlow,
    #[error("interrupted; the item is selling, and the same command resumes")]
    Interrupted,
}

type Result<T, E = MoveError> = std::result::Result<T, E>;

/// Says which store an error came from.
fn at(store: &crate::store::Store) -> impl Fn(StoreError) -> MoveError {
    |error| MoveError::Store(store.name().clone(), error)
}
