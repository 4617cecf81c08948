//! Checks that an item has exactly one owner, and that the owner's rows are complete. Writes nothing.

use super::survey::Survey;
use super::{MoveError, Result, at};
use crate::domain::moves::{self, Anomaly, Link, PlacementRow, Step};
use crate::domain::{ItemId, Order, OrderId, StoreName};
use crate::store::{AuditError, AuditStep, Auditor, NORMAL, ROWS_PER_PAGE, Store, Stores};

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
pub async fn verify(
    stores: &Stores,
    auditor: &mut Auditor<'_, impl Fn(AuditStep)>,
    item: &ItemId,
) -> Result<(Option<StoreName>, Vec<String>)> {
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
    match moves::owner_of(&survey.rows) {
        Ok(owner) => {
            auditor.check_item(item).await.map_err(|error| match error {
                AuditError::Store(error) => MoveError::Store(owner.store.clone(), error),
                AuditError::Sorting(_) => MoveError::Audit(error),
            })?;
            findings.extend(auditor.findings.drain(..).map(|found| found.finding));
            Ok((Some(owner.store.clone()), findings))
        }
        Err(anomaly) => {
            findings.extend(explain(&anomaly, &survey).await?);
            Ok((None, findings))
        }
    }
}

/// What each store says, and then what is at stake or how to mend it.
async fn explain(anomaly: &Anomaly, survey: &Survey) -> Result<Vec<String>> {
    let rows: Vec<_> = survey.rows.iter().map(describe).collect();
    let mut findings = vec![format!("{anomaly}: {}", rows.join("; "))];
    match anomaly {
        Anomaly::TwoOwners(one, other) | Anomaly::OwnerIsBehind { owner: one, later: other } => {
            findings.extend(orders_only_in(survey, one, other).await?);
            findings.extend(orders_only_in(survey, other, one).await?);
        }
        Anomaly::NoOwner => findings.push(advice_without_owner(&survey.rows)),
    }
    Ok(findings)
}

fn advice_without_owner(rows: &[PlacementRow]) -> String {
    match moves::finish_hand_over(rows) {
        Some(Step::Turn { store: target, .. } | Step::Follow { link: Link { target, .. }, .. }) => {
            format!("its hand-over is unfinished, and a move to `{target}` finishes it")
        }
        _ => "the store that it was handed to no longer has it; restore that store from a later backup".into(),
    }
}

fn describe(PlacementRow { store, placement, version, .. }: &PlacementRow) -> String {
    format!("`{store}` is {} at epoch {} and version {version}", placement.role, placement.epoch)
}

/// Counts the orders that one store has and the other lacks, or has an older revision of.
async fn orders_only_in(survey: &Survey, has: &StoreName, lacks: &StoreName) -> Result<Option<String>> {
    let item = survey.snapshot(has).item.number;
    let page = async |store: &Store, after| store.orders().page(item, after, ROWS_PER_PAGE).await.map_err(at(store));
    let mut count = 0_u64;
    let mut examples = vec![];
    let mut after = OrderId::default();
    loop {
        let ours = page(survey.store(has), after).await?;
        let theirs = page(survey.store(lacks), after).await?;
        let Some(last) = ours.last() else { break };
        after = last.id;
        // A full page says nothing about the ids beyond its end.
        if let Some(their_last) = theirs.get(ROWS_PER_PAGE - 1) {
            after = after.min(their_last.id);
        }
        for order in ours.iter().take_while(|order| order.id <= after) {
            if has_revision_of(&theirs, order) {
                continue;
            }
            count += 1;
            if examples.len() < EXAMPLES_MAX {
                examples.push(order.id.to_string());
            }
        }
    }
    if count == 0 {
        return Ok(None);
    }
    let examples = examples.join(", ");
    Ok(Some(format!("orders in `{has}` that `{lacks}` lacks or has older: {count}, such as {examples}")))
}

/// Whether `page`, which is sorted by id, has this order at its revision or a later one.
fn has_revision_of(page: &[Order], order: &Order) -> bool {
    let found = page.binary_search_by_key(&order.id, |candidate| candidate.id);
    found.is_ok_and(|index| page[index].revision >= order.revision)
}
