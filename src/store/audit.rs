//! Feeds an item's rows to the auditor, and looks for rows that belong to no item.

use futures_util::future::try_join_all;

use super::{OrderFilter, ROWS_PER_PAGE, Result, Store, StoreError, Stores, Wanted};
use crate::domain::audit::Audit;
use crate::domain::{Item, ItemId, ItemNumber, OrderId, SlotHasher};

/// Ledger entries to a read. One can hold thousands of events.
const LEDGER_SPAN: i64 = 256;

/// What is wrong with the item's rows, or `None` if there is no such item. The sale may go on.
pub async fn audit_item(stores: &Stores, item: &ItemId) -> Result<Option<Vec<String>>> {
    match stores.page(item, |store, item| async move { audit_rows(&store, item, stores.hasher()).await }).await {
        Ok(found) => Ok(found.map(|(_, findings)| findings)),
        Err(corrupt @ StoreError::Corrupt(_)) => Ok(Some(vec![corrupt.to_string()])),
        Err(error) => Err(error),
    }
}

async fn audit_rows(store: &Store, item: Item, hasher: &SlotHasher) -> Result<Vec<String>> {
    let mut audit = Audit::new(item.clone(), hasher.clone());

    let mut after = None;
    loop {
        let page = store.standings().page(item.number, after.as_ref()).await?;
        page.iter().for_each(|standing| audit.standing(standing));
        let Some(last) = page.get(ROWS_PER_PAGE - 1) else { break };
        after = Some(last.buyer.clone());
    }

    let mut after = OrderId(i64::MIN);
    loop {
        let page = store.orders().page(item.number, &OrderFilter::default(), after, ROWS_PER_PAGE).await?;
        page.iter().for_each(|order| audit.order(order));
        let Some(last) = page.get(ROWS_PER_PAGE - 1) else { break };
        after = last.id;
    }

    let mut after = None;
    loop {
        let page = store.adjustments().page(item.number, after.as_ref()).await?;
        page.iter().for_each(|adjustment| audit.adjustment(adjustment));
        let Some(last) = page.get(ROWS_PER_PAGE - 1) else { break };
        after = Some(last.request.key.clone());
    }

    let version = store.read(&item.id, &Wanted::item()).await?.map_or(0, |snapshot| snapshot.item.version);
    for after in (0..version).step_by(LEDGER_SPAN as usize) {
        let entries = store.ledger().range(item.number, after, version.min(after + LEDGER_SPAN)).await?;
        if entries.is_empty() {
            break;
        }
        entries.iter().for_each(|entry| audit.entry(entry));
    }
    Ok(audit.finish())
}

/// What auditing each item that `normal` lists would miss.
pub async fn find_strays(stores: &Stores) -> Result<Vec<String>> {
    let mut findings = vec![];
    for store in stores.all() {
        for ItemNumber(number) in store.items().strays().await? {
            findings.push(format!("store `{}` has rows of item number {number}, whose own row is gone", store.name));
        }
    }
    let wanted = Wanted::item();
    for store in stores.hot() {
        let mut ids = store.items().page(None, ROWS_PER_PAGE).await?;
        while let Some(last) = ids.last() {
            let rows = try_join_all(ids.iter().map(|id| stores.normal().read(id, &wanted))).await?;
            for (id, _) in ids.iter().zip(rows).filter(|(_, row)| row.is_none()) {
                findings.push(format!("item {:?} is in the store `{}` but not in `normal`", id.as_str(), store.name));
            }
            ids = store.items().page(Some(last), ROWS_PER_PAGE).await?;
        }
    }
    Ok(findings)
}
