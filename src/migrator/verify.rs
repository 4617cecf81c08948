//! Checks that an item has exactly one owner, and that the owner's rows are complete. Writes nothing.

use std::sync::Arc;

use super::survey::Survey;
use super::{Result, at};
use crate::domain::moves::{self, Anomaly, PlacementRow, Step};
use crate::domain::{ItemId, ItemNumber, OrderId, StoreName};
use crate::store::{NORMAL, OrderFilter, ROWS_PER_PAGE, Store, Stores, audit_item};

/// Stores are asked at slightly different moments, so a live hand-over can look like an anomaly once.
const LOOKS: usize = 3;
const EXAMPLES_MAX: usize = 5;

/// Every item that some store knows to have been part of a move.
pub async fn ever_moved(stores: &Stores) -> Result<Vec<ItemId>> {
    let mut items = vec![];
    for store in stores.all() {
        items.extend(store.items().ever_moved().await.map_err(at(store))?);
    }
    items.sort_unstable();
    items.dedup();
    Ok(items)
}

/// The owner, if there is exactly one, and what is wrong.
pub async fn verify(stores: &Stores, item: &ItemId) -> Result<(Option<StoreName>, Vec<String>)> {
    let mut survey = Survey::default();
    for _ in 0..LOOKS {
        survey = Survey::of(item, stores.all().iter()).await.complete()?;
        if moves::owner_of(&survey.rows).is_ok() {
            break;
        }
    }
    let mut findings = vec![];
    if survey.rows.iter().all(|row| row.store.as_str() != NORMAL) {
        findings.push(format!("`{NORMAL}` has no row for it, so its id could be given out again"));
    }
    let anomaly = match moves::owner_of(&survey.rows) {
        Ok(owner) => {
            findings.extend(audit_item(stores, item).await.map_err(at(survey.at(&owner.store).0))?.unwrap_or_default());
            return Ok((Some(owner.store.clone()), findings));
        }
        Err(anomaly) => anomaly,
    };

    let rows: Vec<_> = survey.rows.iter().map(describe).collect();
    findings.push(format!("{anomaly}: {}", rows.join("; ")));
    match (&anomaly, moves::finish_hand_over(&survey.rows)) {
        (Anomaly::TwoOwners(one, other) | Anomaly::OwnerIsBehind { owner: one, later: other }, _) => {
            for (has, lacks) in [(one, other), (other, one)] {
                findings
                    .extend(orders_only_in(survey.at(has).0, survey.at(lacks).0, survey.at(has).1.item.number).await?);
            }
        }
        (_, Some(Step::Turn { store: target, .. } | Step::Follow { link: moves::Link { target, .. }, .. })) => {
            findings.push(format!("its hand-over is unfinished, and a move to `{target}` finishes it"));
        }
        _ => findings
            .push("the store that it was handed to no longer has it; restore that store from a later backup".into()),
    }
    Ok((None, findings))
}

fn describe(PlacementRow { store, placement, version, .. }: &PlacementRow) -> String {
    format!("`{store}` is {} at epoch {} and version {version}", placement.role, placement.epoch)
}

/// Counts the orders that one store has and the other lacks, or has an older revision of.
async fn orders_only_in(has: &Arc<Store>, lacks: &Arc<Store>, item: ItemNumber) -> Result<Option<String>> {
    let page = async |store: &Store, after| {
        store.orders().page(item, &OrderFilter::default(), after, ROWS_PER_PAGE).await.map_err(at(store))
    };
    let (mut count, mut examples, mut after) = (0_u64, vec![], OrderId::default());
    loop {
        let (ours, theirs) = (page(has, after).await?, page(lacks, after).await?);
        let Some(last) = ours.last() else { break };
        after = theirs.get(ROWS_PER_PAGE - 1).map_or(last.id, |their_last| their_last.id.min(last.id));
        for order in ours.iter().take_while(|order| order.id <= after) {
            let theirs = theirs.binary_search_by_key(&order.id, |order| order.id).map(|index| &theirs[index]);
            if !theirs.is_ok_and(|theirs| theirs.revision >= order.revision) {
                count += 1;
                examples.extend((examples.len() < EXAMPLES_MAX).then(|| order.id.to_string()));
            }
        }
    }
    Ok((count > 0).then(|| {
        format!(
            "orders in `{}` that `{}` lacks or has older: {count}, such as {}",
            has.name(),
            lacks.name(),
            examples.join(", ")
        )
    }))
}
