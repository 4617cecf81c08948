//! Feeds items' rows to the audit, in memory that does not depend on their size or their number.

mod group;
mod item;
mod sorter;

use std::sync::Arc;

use futures_util::future::join_all;
use serde::Serialize;

use super::{Owned, ROWS_PER_PAGE, Result, Store, StoreError, Stores, Wanted};
use crate::domain::{Item, ItemId, ItemKind, ItemNumber};
use group::GroupRows;
use item::ReadItem;

/// So that a store in ruins does not fill the memory with findings.
const FINDINGS_MAX: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AuditError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot sort the rows in a temporary file; set TMPDIR to a folder with room: {0}")]
    Sorting(String),
}

impl From<std::io::Error> for AuditError {
    fn from(error: std::io::Error) -> Self {
        Self::Sorting(error.to_string())
    }
}

/// For a progress bar. More work comes to light with each large item.
#[derive(Clone, Copy)]
pub enum AuditStep {
    Expected(u64),
    Done(u64),
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub item: Option<ItemId>,
    pub finding: String,
}

/// Checks items, and sums up what it has seen. The sale may go on.
pub struct Auditor<'a, Report> {
    stores: &'a Stores,
    report: Report,
    pub items: u64,
    pub orders: u64,
    pub findings: Vec<Finding>,
    /// How many findings came after the list was full.
    pub unlisted_findings: u64,
}

impl<'a, Report: Fn(AuditStep)> Auditor<'a, Report> {
    pub fn new(stores: &'a Stores, report: Report) -> Self {
        Self { stores, report, items: 0, orders: 0, findings: vec![], unlisted_findings: 0 }
    }

    /// Returns whether there is such an item.
    pub async fn check_item(&mut self, id: &ItemId) -> Result<bool, AuditError> {
        let hasher = self.stores.hasher();
        let report = &self.report;
        let read = |store: Arc<Store>, item| async move { ReadItem::read(&store, item, hasher, report).await };
        let findings = match self.stores.page(id, read).await {
            Ok(Some((_, rows))) => {
                self.orders += rows.orders;
                rows.check(report)?
            }
            Ok(None) => return Ok(false),
            Err(corrupt @ StoreError::Corrupt(_)) => vec![corrupt.to_string()],
            Err(error) => return Err(error.into()),
        };
        self.items += 1;
        findings.into_iter().for_each(|finding| self.find(Some(id), finding));
        Ok(true)
    }

    /// Every item, and the rows that belong to none.
    pub async fn check_everything(&mut self) -> Result<(), AuditError> {
        let normal = self.stores.normal();
        (self.report)(AuditStep::Expected(normal.items().count().await?));
        let mut after = ItemNumber(i64::MIN);
        loop {
            let page = normal.items().rows(after).await?;
            let Some(&(last, _)) = page.last() else { break };
            after = last;
            let count = page.len() as u64;
            self.check_page(page).await?;
            (self.report)(AuditStep::Done(count));
        }
        for store in self.stores.all() {
            self.find_rows_without_an_item(store).await?;
        }
        for store in self.stores.hot() {
            self.find_items_that_normal_lacks(store).await?;
        }
        Ok(())
    }

    /// `page` has the items' rows in `normal`.
    async fn check_page(&mut self, page: Vec<(ItemNumber, Result<Item>)>) -> Result<(), AuditError> {
        let is_whole = |item: &Item| item.placement.epoch == 0 && item.placement.owns() && item.kind == ItemKind::Plain;
        let mut whole = vec![];
        // These have moved, or have variants, and are read again from their owners.
        let mut others = vec![];
        for (ItemNumber(number), row) in page {
            match row {
                Ok(item) if is_whole(&item) => whole.push(item),
                Ok(item) => others.push(item.id),
                Err(corrupt) => self.find(None, format!("item number {number}: {corrupt}")),
            }
        }
        self.check_group(self.stores.normal(), &whole).await?;

        let wanted = Wanted::item();
        let mut owned = vec![];
        for (id, owner) in others.iter().zip(join_all(others.iter().map(|id| self.stores.read(id, &wanted))).await) {
            match owner {
                Ok(Some(owner)) => owned.push(owner),
                _ => drop(self.check_item(id).await?),
            }
        }
        for store in self.stores.all() {
            let is_here = |owned: &mut Owned| Arc::ptr_eq(&owned.store, store);
            let items: Vec<_> = owned.extract_if(.., is_here).map(|owned| owned.snapshot.item).collect();
            self.check_group(store, &items).await?;
        }
        Ok(())
    }

    /// `items` are in the order of their numbers. One that is large, or seems unsound, is checked alone.
    async fn check_group(&mut self, store: &Store, mut items: &[Item]) -> Result<(), AuditError> {
        while let (Some(first), Some(last)) = (items.first(), items.last()) {
            let mut rows = GroupRows::read(store, first.number, last.number).await?;
            let count = items.partition_point(|item| item.number <= rows.through).max(1);
            for item in &items[..count] {
                let has_all_rows = item.number <= rows.through;
                if has_all_rows && let Some(orders) = rows.screen(item, self.stores.hasher())? {
                    self.items += 1;
                    self.orders += orders;
                } else {
                    self.check_item(&item.id).await?;
                }
            }
            items = &items[count..];
        }
        Ok(())
    }

    async fn find_rows_without_an_item(&mut self, store: &Store) -> Result<()> {
        for ItemNumber(number) in store.items().strays().await? {
            self.find(None, format!("store `{}` has rows of item number {number}, whose own row is gone", store.name));
        }
        Ok(())
    }

    async fn find_items_that_normal_lacks(&mut self, store: &Store) -> Result<()> {
        let wanted = Wanted::item();
        let mut ids = store.items().page(None, ROWS_PER_PAGE).await?;
        while let Some(last) = ids.last() {
            let rows = join_all(ids.iter().map(|id| self.stores.normal().read(id, &wanted))).await;
            for (id, row) in ids.iter().zip(rows) {
                match row {
                    // It has just been deleted.
                    Ok(None) if store.read(id, &wanted).await?.is_none() => {}
                    Ok(None) => {
                        let id = id.as_str();
                        self.find(None, format!("item {id:?} is in the store `{}` but not in `normal`", store.name))
                    }
                    // A damaged row has been reported already.
                    Ok(Some(_)) | Err(StoreError::Corrupt(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            ids = store.items().page(Some(last), ROWS_PER_PAGE).await?;
        }
        Ok(())
    }

    fn find(&mut self, item: Option<&ItemId>, finding: String) {
        if self.findings.len() < FINDINGS_MAX {
            self.findings.push(Finding { item: item.cloned(), finding });
        } else {
            self.unlisted_findings += 1;
        }
    }
}
