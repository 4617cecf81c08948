//! Creating items. Each gets its row in `normal` first, which is what keeps ids unique.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::instances::system_time;
use super::sql::Statement;
use super::{NORMAL, Result, Store, StoreError, Stores, rows};
use crate::domain::{Counters, Details, Item, ItemNumber, NewItem, Placement, Role, StoreName};

impl Stores {
    /// Creates all of the items or, with [`StoreError::Conflict`] if one exists, none.
    ///
    /// An item for another store starts frozen in `normal` and is handed over as in any move. If
    /// this process dies half way, the item thaws and sells in `normal`.
    pub async fn create(&self, items: &[NewItem]) -> Result<()> {
        let normal = self.normal();
        let mut targets: Vec<&Store> = vec![];
        for name in items.iter().filter_map(destination) {
            let target = self.named(name).map_err(|unknown| StoreError::Rejected(unknown.0))?;
            if targets.iter().all(|known| known.name != *name) {
                // A target that is down should fail the request before anything is written.
                target.clock().await?;
                targets.push(target);
            }
        }
        let lease_until = if targets.is_empty() { None } else { Some(normal.clock().await? + Placement::FREEZE_LEASE) };
        let row = |new: &NewItem| {
            let placement = match destination(new) {
                Some(name) => Placement { lease_until, ..Placement::new(Role::Frozen, 1, Some(name.clone())) },
                None => Placement::new(Role::Active, 0, None),
            };
            (first_row(new, placement), new.details.clone())
        };
        let created: Vec<_> = items.iter().map(row).collect();
        normal.insert_items(&created).await?;

        for target in targets {
            let bound = created.iter().filter(|(item, _)| item.placement.peer.as_ref() == Some(&target.name));
            let placed = hand_over_new(normal, target, bound.collect()).await;
            placed
                .map_err(|error| StoreError::Unknown(format!("created, but not yet in `{}`: {error}", target.name)))?;
        }
        Ok(())
    }
}

fn destination(item: &NewItem) -> Option<&StoreName> {
    item.store.as_ref().filter(|name| name.as_str() != NORMAL)
}

async fn hand_over_new(normal: &Store, target: &Store, items: Vec<&(Item, Details)>) -> Result<()> {
    let incoming = |(item, details): &&(Item, Details)| {
        let placement = Placement::new(Role::Incoming, item.placement.epoch, Some(normal.name.clone()));
        (Item { placement, ..item.clone() }, details.clone())
    };
    target.insert_items(&items.iter().map(incoming).collect::<Vec<_>>()).await?;
    let numbers: Vec<_> = items.iter().map(|(item, _)| item.number).collect();
    let hand_over = items[0].0.placement.hand_over(0);
    let (_, activation) = hand_over.to.activation(0).expect("a hand-over leaves a moved row");
    if !normal.transition_all(&numbers, &hand_over).await? {
        return Err(StoreError::Conflict);
    }
    // This finds fewer rows if an instance has activated one first.
    target.transition_all(&numbers, &activation).await?;
    normal.transition_all(&numbers, &hand_over.to.purged()).await.map(drop)
}

fn first_row(new: &NewItem, placement: Placement) -> Item {
    Item {
        id: new.id.clone(),
        number: next_number(),
        first_stock: new.stock,
        counters: Counters::available(new.stock.get()),
        version: 0,
        rules: new.rules.clone(),
        rules_revision: 0,
        placement,
    }
}

/// Numbers grow with time, so that the newest item's orders append to the indexes. The random bits
/// make a clash between processes remote, and the primary key in `normal` refuses one.
fn next_number() -> ItemNumber {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(system_time().0 << 10 | rand::random_range(0..1 << 10), Relaxed);
    ItemNumber(LAST.fetch_add(1, Relaxed))
}

impl Store {
    pub(super) async fn insert_items(&self, items: &[(Item, Details)]) -> Result<()> {
        self.execute(Statement::InsertItems, &[rows::new_items(items).as_str().into()]).await.map(drop)
    }
}
