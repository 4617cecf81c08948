//! The checks before a move's first write. Opening the stores has checked their schemas and identities.

use serde::Serialize;

use super::survey::Survey;
use super::{MoveError, Result, at};
use crate::domain::moves::{self, Goal, Step};
use crate::domain::{ItemId, ItemNumber, StoreName};
use crate::store::{Store, Stores};

/// What a move would do.
#[derive(Debug, Serialize)]
pub struct Preview {
    pub item: ItemId,
    pub from: StoreName,
    pub to: StoreName,
    pub orders: u64,
    pub adjustments: u64,
    pub ledger_entries: i64,
    /// How many of those an earlier run has copied.
    pub ledger_entries_copied: i64,
    pub instances: usize,
}

pub async fn preview(stores: &Stores, item: &ItemId, to: &StoreName) -> Result<Preview> {
    let target = stores.named(to)?;
    target.clock().await.map_err(at(target))?;
    let reports = stores.normal().registry().reports().await.map_err(at(stores.normal()))?;
    if let Some((report, _)) = reports.iter().find(|(report, _)| !report.stores.contains(to)) {
        return Err(MoveError::UnknownToInstance { instance: report.listen.clone(), store: to.clone() });
    }

    let survey = Survey::of(item, stores.all().iter().filter(|store| store.is_healthy())).await.complete()?;
    if let Step::Busy { target } = moves::next_step(&survey.rows, &Goal::MoveTo(to.clone()), None) {
        return Err(MoveError::Busy(target));
    }
    // Without an owner a hand-over is under way, or the mover will say what is wrong.
    let latest = survey.rows.iter().max_by_key(|row| (row.placement.owns(), row.placement.epoch, row.version));
    let latest = latest.ok_or(MoveError::NoSuchItem)?;
    let source = survey.store(&latest.store);
    let snapshot = survey.snapshot(&latest.store);
    let copy = survey.rows.iter().find(|row| row.store == *to && row.placement.epoch == snapshot.item.placement.epoch);

    let adjustments = count_adjustments(source, snapshot.item.number).await?;
    Ok(Preview {
        item: item.clone(),
        from: source.name().clone(),
        to: to.clone(),
        orders: source.orders().count(snapshot.item.number).await.map_err(at(source))?,
        adjustments,
        ledger_entries: snapshot.item.version,
        ledger_entries_copied: copy.map_or(0, |copy| copy.version),
        instances: reports.len(),
    })
}

async fn count_adjustments(store: &Store, item: ItemNumber) -> Result<u64> {
    let mut count = 0;
    let mut after = None;
    loop {
        let mut page = store.adjustments().page(item, after.as_ref()).await.map_err(at(store))?;
        count += page.len() as u64;
        let Some(last) = page.pop() else { return Ok(count) };
        after = Some(last.key);
    }
}
