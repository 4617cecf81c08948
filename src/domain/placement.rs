//! Which store owns an item, and the conditional steps by which that changes.

use std::time::Duration;

use strum::{EnumString, IntoStaticStr};

use super::{StoreName, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// The owner, and selling.
    Active,
    /// The owner, but refusing writes while a move drains the ledger's tail.
    Frozen,
    /// No longer the owner. Its peer is, or is about to be.
    Moved,
    /// Receiving a copy from its peer.
    Incoming,
    /// The item is gone, and its rows here are being purged. The peer is this store, so that the index of moves finds it.
    Deleted,
}

/// What one store's row says about its part in an item.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Placement {
    pub role: Role,
    /// Names a move. It only grows.
    pub epoch: i64,
    /// The other store of an unfinished move. An `active` row with a peer is being copied there.
    pub peer: Option<StoreName>,
    /// When a freeze or a pace lapses, so that a dead migrator does not stop or slow the sale.
    pub lease_until: Option<Timestamp>,
    /// The writes per second that each instance may make, so that a copy can catch up.
    pub pace: Option<i64>,
}

/// One conditional UPDATE of a placement. It takes effect only on a row with this role and epoch,
/// and with this version if one is given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transition {
    pub role: Role,
    pub epoch: i64,
    pub version: Option<i64>,
    pub to: Placement,
}

impl Placement {
    /// The longest that a migrator can stop a sale, dead or alive.
    pub const FREEZE_LEASE: Duration = Duration::from_secs(1);

    pub fn new(role: Role, epoch: i64, peer: Option<StoreName>) -> Self {
        Self { role, epoch, peer, lease_until: None, pace: None }
    }

    pub fn owns(&self) -> bool {
        matches!(self.role, Role::Active | Role::Frozen)
    }

    /// A lease that ends later than any could have been granted for means that the clock stepped back.
    pub fn lease_holds(&self, now: Timestamp) -> bool {
        self.lease_until.is_some_and(|until| now < until && until - now <= Self::FREEZE_LEASE)
    }

    pub fn pace_at(&self, now: Timestamp) -> Option<i64> {
        if self.lease_holds(now) { self.pace } else { None }
    }

    fn change_to(&self, role: Role, epoch: i64, peer: Option<StoreName>) -> Transition {
        Transition { role: self.role, epoch: self.epoch, version: None, to: Self::new(role, epoch, peer) }
    }

    /// Starts a move under the next epoch.
    pub fn claim(&self, target: &StoreName) -> Transition {
        Transition { role: Role::Active, ..self.change_to(Role::Active, self.epoch + 1, Some(target.clone())) }
    }

    /// Shows that the migrator is alive, and sets the sale's pace until it says more.
    pub fn heartbeat(&self, now: Timestamp, pace: Option<i64>) -> Transition {
        let to = Self { lease_until: Some(now + Self::FREEZE_LEASE), pace, ..self.clone() };
        Transition { role: self.role, epoch: self.epoch, version: None, to }
    }

    pub fn freeze(&self, now: Timestamp) -> Transition {
        let mut transition = self.heartbeat(now, None);
        transition.role = Role::Active;
        transition.to.role = Role::Frozen;
        transition
    }

    /// Ends the epoch, so that no step of the move can follow. Fails once the row is `moved`.
    pub fn abort(&self) -> Transition {
        self.change_to(Role::Active, self.epoch + 1, None)
    }

    /// Turns the copy of an aborted move into rows to purge.
    pub fn retire(&self) -> Transition {
        self.change_to(Role::Moved, self.epoch, self.peer.clone())
    }

    /// A `moved` row without a peer has nothing left to purge.
    pub fn purged(&self) -> Transition {
        self.change_to(Role::Moved, self.epoch, None)
    }

    /// For a row in `store` that is not the owner's, once the owner's is `deleted`.
    pub fn delete(&self, store: &StoreName) -> Transition {
        self.change_to(Role::Deleted, self.epoch, Some(store.clone()))
    }

    /// Lifts a freeze and a pace. That is safe at any moment: instances wait for the lease only so that a live
    /// migrator can finish.
    pub fn thaw(&self) -> Transition {
        self.change_to(Role::Active, self.epoch, self.peer.clone())
    }

    /// The commit point of a move. The version is the one verified on the target, because a paused
    /// migrator can wake after a thaw, a sale and a second freeze.
    pub fn hand_over(&self, verified_version: i64) -> Transition {
        let transition = self.change_to(Role::Moved, self.epoch, self.peer.clone());
        Transition { role: Role::Frozen, version: Some(verified_version), ..transition }
    }

    /// The step that a `moved` row at `version` calls for on its peer. Whoever sees such a row may take it.
    pub fn activation(&self, version: i64) -> Option<(&StoreName, Transition)> {
        if self.role != Role::Moved {
            return None;
        }
        let peer = self.peer.as_ref()?;
        let to = Self::new(Role::Active, self.epoch, None);
        let transition = Transition { role: Role::Incoming, epoch: self.epoch, version: Some(version), to };
        Some((peer, transition))
    }
}
