//! Holds a sheet against the stores, and then creates and updates its items. Stock that is on sale
//! is never written, so importing a file twice undoes no sale.

use std::sync::Arc;

use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::columns::{ID, STOCK, STORE};
use super::sheet::{Fault, Line, Sheet};
use crate::domain::{Command, Details, InvalidField, ItemId, NewItem, Patch, Rules};
use crate::queue::{Failure, Queue};
use crate::store::{Owned, ROWS_PER_PAGE, StoreError, Stores, Wanted, create_items};

/// With the longest descriptions, still well inside MySQL's default packet.
const CREATES_PER_STATEMENT: usize = 250;
const STATEMENTS_AT_ONCE: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("the file has faults")]
    Faults(Vec<Fault>),
    #[error("cannot read the items: {0}")]
    Read(StoreError),
    #[error("stopped while creating items ({0}); run the import again to finish it")]
    Create(StoreError),
    #[error("stopped at item {0:?} ({1}); run the import again to finish it")]
    Update(String, Failure),
}

#[derive(Default)]
pub struct ImportPlan {
    pub creates: Vec<NewItem>,
    pub updates: Vec<(ItemId, Patch)>,
    pub unchanged: usize,
    /// Existing items whose stock differs from the file's, and stays as it is.
    pub stock_kept: usize,
    /// The same for their store.
    pub store_kept: usize,
}

impl ImportPlan {
    /// Writes nothing. `progress` is told of each row.
    pub async fn make(mut sheet: Sheet, stores: &Stores, progress: impl Fn(usize)) -> Result<Self, ImportError> {
        let mut plan = Self::default();
        let mut lines = std::mem::take(&mut sheet.lines).into_iter();
        while !lines.as_slice().is_empty() {
            let ids: Vec<_> = lines.as_slice().iter().take(ROWS_PER_PAGE).map(|line| line.id.clone()).collect();
            let existing = stores.read_each(&ids, &Wanted::details()).await.map_err(ImportError::Read)?;
            for (existing, line) in existing.into_iter().zip(lines.by_ref()) {
                let row = line.row;
                let added = match existing {
                    Some(existing) => plan.add_existing(line, existing),
                    None => plan.add_new(line, stores),
                };
                if let Err(InvalidField { field, reason }) = added {
                    sheet.fault(row, Some(field), reason);
                }
            }
            progress(ids.len());
        }
        sheet.faults.sort_by_key(|fault| fault.row);
        if sheet.faults.is_empty() { Ok(plan) } else { Err(ImportError::Faults(sheet.faults)) }
    }

    fn add_new(&mut self, Line { id, stock, store, patch, .. }: Line, stores: &Stores) -> Result<(), InvalidField> {
        let stock = stock.ok_or_else(|| InvalidField::new(STOCK, "a new item needs one; write 0 for none"))?;
        if let Some(name) = &store {
            stores.named(name).map_err(|reason| InvalidField::new(STORE, reason))?;
        }
        let (rules, details) = patch.apply(&Rules::default(), &Details::default())?;
        self.creates.push(NewItem { id, stock: Some(stock), variants: vec![], rules, details, store });
        Ok(())
    }

    fn add_existing(&mut self, line: Line, Owned { store: owner, snapshot }: Owned) -> Result<(), InvalidField> {
        if line.stock.is_some_and(|stock| stock.get() != snapshot.item.counters.available) {
            self.stock_kept += 1;
        }
        if line.store.is_some_and(|store| store != *owner.name()) {
            self.store_kept += 1;
        }
        let apply = |patch: &Patch| patch.apply(&snapshot.item.rules, &snapshot.details);
        let patched = apply(&line.patch);
        let missing_cells_matter = line.patch_of_short_row.is_some_and(|short| apply(&short) != patched);
        if missing_cells_matter {
            let reason = "its row ends early, where the item has rules; add separators to clear them";
            return Err(InvalidField::new(ID, reason));
        }
        if patched? == (snapshot.item.rules, snapshot.details) {
            self.unchanged += 1;
        } else {
            self.updates.push((line.id, line.patch));
        }
        Ok(())
    }

    /// Rules change through the items' lanes, like any other write.
    pub async fn apply(
        &self,
        stores: &Stores,
        queue: &Arc<Queue>,
        progress: impl Fn(usize),
    ) -> Result<(), ImportError> {
        let create = async |items: &[NewItem]| create_items(stores, items).await.map(|_| progress(items.len()));
        let creates = stream::iter(self.creates.chunks(CREATES_PER_STATEMENT)).map(create);
        creates.buffer_unordered(STATEMENTS_AT_ONCE).try_collect::<()>().await.map_err(ImportError::Create)?;
        for updates in self.updates.chunks(ROWS_PER_PAGE) {
            let revise = |(id, patch): &(ItemId, Patch)| queue.submit(id, Command::Revise(Box::new(patch.clone())));
            for (answer, (id, _)) in join_all(updates.iter().map(revise)).await.into_iter().zip(updates) {
                answer.map_err(|failure| ImportError::Update(id.to_string(), failure))?;
            }
            progress(updates.len());
        }
        Ok(())
    }
}
