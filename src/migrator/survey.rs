//! One look at an item's row in each of some stores.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{MoveError, Result, at};
use crate::domain::moves::PlacementRow;
use crate::domain::{ItemId, Snapshot, StoreName};
use crate::store::{Owned, Store, Wanted};

#[derive(Default)]
pub(super) struct Survey {
    pub found: Vec<Owned>,
    pub rows: Vec<PlacementRow>,
    /// The stores that did not answer.
    pub failures: Vec<MoveError>,
}

impl Survey {
    pub async fn of(item: &ItemId, stores: impl Iterator<Item = &Arc<Store>>) -> Self {
        let (mut survey, wanted) = (Self::default(), &Wanted::details());
        for (store, row) in join_all(stores.map(|store| async move { (store, store.read(item, wanted).await) })).await {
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

    pub fn complete(mut self) -> Result<Self> {
        match (self.failures.pop(), self.rows.is_empty()) {
            (Some(failure), _) => Err(failure),
            (None, true) => Err(MoveError::NoSuchItem),
            (None, false) => Ok(self),
        }
    }

    /// For a store that a step planned from this survey names.
    pub fn at(&self, name: &StoreName) -> (&Arc<Store>, &Snapshot) {
        let row = self.found.iter().find(|row| row.store.name() == name).expect("steps name only stores with a row");
        (&row.store, &row.snapshot)
    }
}
