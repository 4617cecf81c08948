//! Asks all stores at once for their row of an item.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{NORMAL, Owned};
use crate::domain::{Item, ItemId, ItemNumber, Role};
use crate::store::{Store, StoreError, Wanted};

/// How long a search that has its answer waits for a healthy store to contradict it.
const CONTRADICTION_WAIT: Duration = Duration::from_millis(100);
/// A store that has failed may be the owner, and back in a moment. Another store that hangs must not keep
/// the item from it.
const AFTER_FAILURE_WAIT: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(super) struct Search {
    owners: Vec<Owned>,
    /// The rows that do not own the item.
    pub others: Vec<Owned>,
    pub failure: Option<StoreError>,
    normal_lacks_it: bool,
    /// From a row that says `deleted`.
    deleted: Option<ItemNumber>,
}

impl Search {
    /// `failure` is that of a store which is not asked again.
    pub async fn run(stores: &[&Arc<Store>], item: &ItemId, wanted: &Arc<Wanted>, failure: Option<StoreError>) -> Self {
        let mut answers = FuturesUnordered::new();
        let mut healthy_pending = 0;
        for &store in stores {
            let is_healthy = store.is_healthy();
            healthy_pending += usize::from(is_healthy);
            answers.push(async move { (store, is_healthy, store.read(item, wanted).await) });
        }

        let mut search = Self { failure, ..Self::default() };
        loop {
            let has_answer = !search.owners.is_empty() || search.normal_lacks_it || search.deleted.is_some();
            let next = if !has_answer && search.failure.is_some() {
                tokio::time::timeout(AFTER_FAILURE_WAIT, answers.next()).await.unwrap_or(None)
            } else if !has_answer {
                answers.next().await
            } else if healthy_pending > 0 {
                tokio::time::timeout(CONTRADICTION_WAIT, answers.next()).await.unwrap_or(None)
            } else {
                None
            };
            let Some((store, is_healthy, answer)) = next else { return search };
            healthy_pending -= usize::from(is_healthy);
            let store = store.clone();
            match answer {
                Ok(Some(snapshot)) if snapshot.item.placement.owns() => search.owners.push(Owned { store, snapshot }),
                Ok(Some(snapshot)) if snapshot.item.placement.role == Role::Deleted => {
                    search.deleted = Some(snapshot.item.number);
                }
                Ok(Some(snapshot)) => search.others.push(Owned { store, snapshot }),
                Ok(None) => search.normal_lacks_it |= store.name.as_str() == NORMAL,
                Err(error) => search.failure = Some(error),
            }
        }
    }

    /// The one owner, unless another row has a later epoch. That would mean a move since, or an owner
    /// restored from an old backup.
    pub fn take_clear_owner(&mut self) -> Option<Owned> {
        let [owner] = &self.owners[..] else { return None };
        let owner = &owner.snapshot.item;
        let contradicts = |Owned { store, snapshot }: &Owned| {
            if snapshot.item.number == owner.number {
                return snapshot.item.placement.epoch > owner.placement.epoch;
            }
            // One of the two is left from a deleted item, in a store that missed the deletion. `normal` misses none.
            store.name.as_str() == NORMAL
        };
        if self.deleted == Some(owner.number) || self.others.iter().any(contradicts) {
            return None;
        }
        self.owners.pop()
    }

    pub fn proves_no_such_item(&self) -> bool {
        let is_leftover = |item: &Item| Some(item.number) == self.deleted || item.placement.peer.is_none();
        let are_leftovers = self.others.iter().all(|row| is_leftover(&row.snapshot.item));
        let is_gone = self.normal_lacks_it || self.deleted.is_some();
        is_gone && self.owners.is_empty() && are_leftovers
    }
}
