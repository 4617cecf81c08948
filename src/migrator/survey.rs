//! One look at an item's row in each of some stores.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{MoveError, Result, at};
use crate::domain::moves::PlacementRow;
use crate::domain::{ItemId, ItemNumber, Role, Snapshot, StoreName};
use crate::store::{Owned, Store, Wanted};

#[derive(Default)]
pub(super) struct Survey {
    found: Vec<Owned>,
    pub rows: Vec<PlacementRow>,
    /// The stores that did not answer.
    failures: Vec<MoveError>,
}

impl Survey {
    pub async fn of(item: &ItemId, stores: impl Iterator<Item = &Arc<Store>>) -> Self {
        let wanted = &Wanted::details();
        let reads = stores.map(|store| async move { (store, store.read(item, wanted).await) });
        let mut survey = Self::default();
        for (store, row) in join_all(reads).await {
            match row {
                Ok(Some(snapshot)) => {
                    survey.rows.push(PlacementRow::of(store.name(), &snapshot));
                    survey.found.push(Owned { store: store.clone(), snapshot });
                }
                Ok(None) => {}
                Err(error) => survey.failures.push(at(store)(error)),
            }
        }
        survey
    }

    /// Fails unless every store answered, and at least one has the item, and none has deleted it.
    pub fn complete(mut self) -> Result<Self> {
        if let Some(failure) = self.failures.pop() {
            return Err(failure);
        }
        let is_deleted = self.rows.iter().any(|row| row.placement.role == Role::Deleted);
        if self.rows.is_empty() || is_deleted {
            return Err(MoveError::NoSuchItem);
        }
        // `normal` comes first, and its row is the living item's.
        if let Some(other) = self.found.iter().find(|row| Some(row.snapshot.item.number) != self.number()) {
            return Err(MoveError::Leftover(other.store.name().clone()));
        }
        Ok(self)
    }

    pub fn number(&self) -> Option<ItemNumber> {
        self.found.first().map(|row| row.snapshot.item.number)
    }

    pub fn store(&self, name: &StoreName) -> &Arc<Store> {
        &self.found_in(name).store
    }

    pub fn snapshot(&self, name: &StoreName) -> &Snapshot {
        &self.found_in(name).snapshot
    }

    /// The name must come from a step that was planned from this survey.
    fn found_in(&self, name: &StoreName) -> &Owned {
        self.found.iter().find(|row| row.store.name() == name).expect("steps name only stores with a row")
    }
}
