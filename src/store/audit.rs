//! Feeds an item's rows to the auditor, and looks for rows that belong to no item.

use super::sql::Statement;
use super::{OrderFilter, PAGE_MAX, Result, Store, StoreError, Stores, Wanted};
use crate::domain::audit::Audit;
use crate::domain::{Item, ItemId, ItemNumber, OrderId};

/// Ledger entries to a read. One can hold thousands of events.
const LEDGER_SPAN: i64 = 256;

impl Stores {
    /// What is wrong with the item's rows, or `None` if there is no such item. The sale may go on.
    pub async fn audit(&self, item: &ItemId) -> Result<Option<Vec<String>>> {
        match self.page(item, |store, item| async move { store.audit(item).await }).await {
            Ok(found) => Ok(found.map(|(_, findings)| findings)),
            Err(corrupt @ StoreError::Corrupt(_)) => Ok(Some(vec![corrupt.to_string()])),
            Err(error) => Err(error),
        }
    }

    /// What auditing each item that `normal` lists would miss.
    pub async fn audit_strays(&self) -> Result<Vec<String>> {
        let mut findings = vec![];
        for store in self.all() {
            for ItemNumber(number) in store.query(Statement::Strays, &[]).await?.all()? {
                findings
                    .push(format!("store `{}` has rows of item number {number}, whose own row is gone", store.name));
            }
        }
        for store in &self.all()[1..] {
            let mut ids = store.item_ids(None, PAGE_MAX).await?;
            while let Some(last) = ids.last() {
                let wanted = Wanted::item();
                let rows =
                    futures_util::future::try_join_all(ids.iter().map(|id| self.normal().read(id, &wanted))).await?;
                for (id, _) in ids.iter().zip(rows).filter(|(_, row)| row.is_none()) {
                    findings.push(format!(
                        "item {:?} is in the store `{}` but not in `normal`",
                        id.as_str(),
                        store.name
                    ));
                }
                ids = store.item_ids(Some(last), PAGE_MAX).await?;
            }
        }
        Ok(findings)
    }
}

impl Store {
    async fn audit(&self, item: Item) -> Result<Vec<String>> {
        let (id, number) = (item.id.clone(), item.number);
        let mut audit = Audit::new(item);
        let mut after = Some(OrderId(i64::MIN));
        while let Some(order) = after {
            let page = self.orders(number, &OrderFilter::default(), order, PAGE_MAX).await?;
            page.iter().for_each(|order| audit.order(order));
            after = page.get(PAGE_MAX - 1).map(|order| order.id);
        }
        let mut after = Some(None);
        while let Some(key) = after {
            let page = self.adjustments(number, key.as_ref()).await?;
            page.iter().for_each(|adjustment| audit.adjustment(adjustment));
            after = page.get(PAGE_MAX - 1).map(|adjustment| Some(adjustment.request.key.clone()));
        }
        let version = self.read(&id, &Wanted::item()).await?.map_or(0, |snapshot| snapshot.item.version);
        for after in (0..version).step_by(LEDGER_SPAN as usize) {
            let entries = self.ledger(number, after, version.min(after + LEDGER_SPAN)).await?;
            entries.iter().for_each(|entry| audit.entry(entry));
            if entries.is_empty() {
                break;
            }
        }
        Ok(audit.finish())
    }
}
