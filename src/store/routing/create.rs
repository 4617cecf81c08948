//! Creating items. Each gets its row in `normal` first, which is what keeps ids unique.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::{NORMAL, Stores};
use crate::domain::moves::{Goal, PlacementRow, Step, Turn, next_step};
use crate::domain::{Details, Item, ItemNumber, NewItem, Placement, Role, StoreName, Timestamp};
use crate::store::{Result, Store, StoreError, system_time};

/// Creates all of the items or, with [`StoreError::Conflict`] if one exists, none.
///
/// An item for another store starts frozen in `normal` and is handed over as in any move. If this
/// process dies half way, the item thaws and sells in `normal`.
pub async fn create_items(stores: &Stores, items: &[NewItem]) -> Result<Vec<Item>> {
    let normal = stores.normal();
    let mut targets: Vec<&Store> = vec![];
    for name in items.iter().filter_map(destination) {
        let target = stores.named(name).map_err(|unknown| StoreError::Rejected(unknown.0))?;
        if targets.iter().all(|known| known.name != *name) {
            // A target that is down should fail the request before anything is written.
            target.clock().await?;
            targets.push(target);
        }
    }
    let lease_until = if targets.is_empty() { None } else { Some(normal.clock().await? + Placement::FREEZE_LEASE) };
    let created =
        items.iter().map(|new| Ok((first_row(new, lease_until)?, &new.details))).collect::<Result<Vec<_>>>()?;
    normal.placements().insert(&created).await?;

    for target in targets {
        let is_bound_there = |(item, _): &&(Item, &Details)| item.placement.peer.as_ref() == Some(&target.name);
        let group: Vec<_> = created.iter().filter(is_bound_there).cloned().collect();
        if let Err(error) = move_new_items(stores, &group, target).await {
            return Err(StoreError::Unknown(format!("created, but not yet in `{}`: {error}", target.name)));
        }
    }
    Ok(created.into_iter().map(|(item, _)| item).collect())
}

fn destination(item: &NewItem) -> Option<&StoreName> {
    item.store.as_ref().filter(|name| name.as_str() != NORMAL)
}

/// Takes the steps of a move for all of the items at once, since their rows are alike. It plans from
/// what it has written instead of reading again, which is safe because every step is conditional.
async fn move_new_items(stores: &Stores, items: &[(Item, &Details)], target: &Store) -> Result<()> {
    let numbers: Vec<_> = items.iter().map(|(item, _)| item.number).collect();
    let row = |store: &Store, item: &Item| PlacementRow {
        store: store.name.clone(),
        placement: item.placement.clone(),
        version: item.version,
        now: Timestamp::default(),
    };
    let (first, _) = &items[0];
    let mut rows = vec![row(stores.normal(), first)];
    let goal = Goal::MoveTo(target.name.clone());
    // There are no orders to compare, and none to purge.
    let verified_epoch = Some(first.placement.epoch);
    loop {
        let step = next_step(&rows, &goal, verified_epoch);
        let (store, transition) = match &step {
            Step::Done { .. } => return Ok(()),
            Step::Prepare(link) => {
                let copy = |(item, details): &(Item, _)| (item.incoming_from(&link.source, link.epoch), *details);
                let copies: Vec<_> = items.iter().map(copy).collect();
                target.placements().insert(&copies).await?;
                rows.push(row(target, &copies[0].0));
                continue;
            }
            Step::Turn { store, transition, .. } | Step::Purge { store, finish: transition } => (store, transition),
            Step::Follow { .. } | Step::Busy { .. } | Step::Unclear(_) => unreachable!("a new item calls for {step:?}"),
        };
        let all_applied = stores.named(store)?.placements().apply_to_all(&numbers, transition).await?;
        // An instance may have taken a later step first. A hand-over fails only if an item has thawed.
        if !all_applied && matches!(step, Step::Turn { turn: Turn::HandOver, .. }) {
            return Err(StoreError::Conflict);
        }
        for row in rows.iter_mut().filter(|row| row.store == *store) {
            row.placement = transition.to.clone();
        }
    }
}

fn first_row(new: &NewItem, lease_until: Option<Timestamp>) -> Result<Item> {
    let placement = match destination(new) {
        Some(target) => Placement { lease_until, ..Placement::new(Role::Frozen, 1, Some(target.clone())) },
        None => Placement::new(Role::Active, 0, None),
    };
    new.to_item(next_number(), placement).map_err(|invalid| StoreError::Rejected(invalid.to_string()))
}

/// Numbers grow with time, so that the newest item's orders append to the indexes. The random bits
/// make a clash between processes remote, and the primary key in `normal` refuses one.
fn next_number() -> ItemNumber {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(system_time().0 << 10 | rand::random_range(0..1 << 10), Relaxed);
    ItemNumber(LAST.fetch_add(1, Relaxed))
}
