//! An item's ledger.

use crate::domain::{Entry, ItemNumber};
use crate::store::driver::Statement;
use crate::store::rows::{self, LedgerRow};
use crate::store::{Result, Store, StoreError};

/// The entries in a page's first read, and the most by which each further read may outgrow the earlier ones.
const STEP: usize = 16;

pub struct Ledger<'a>(pub(in crate::store) &'a Store);

impl Ledger<'_> {
    /// The entries with a version in `after + 1 ..= through`.
    pub async fn range(&self, item: ItemNumber, after: i64, through: i64) -> Result<Vec<Entry>> {
        let reply = self.0.query(Statement::Ledger, &[item.0.into(), after.into(), through.into()]).await?;
        Ok(rows::all_of_an_item::<LedgerRow>(reply)?.into_iter().map(Entry::from).collect())
    }

    /// The next entries after version `after`, up to `through`: as few as hold `events` events.
    pub async fn page(&self, item: ItemNumber, after: i64, through: i64, events: usize) -> Result<Vec<Entry>> {
        let mut page = Vec::<Entry>::new();
        let mut found = 0;
        loop {
            let reached = after + page.len() as i64;
            if found >= events || reached >= through {
                return Ok(page);
            }
            // An entry holds one event or thousands, so the ones read so far size the next step.
            let likely_needed = (events - found) * page.len() / found.max(1);
            let step = likely_needed.clamp(STEP, STEP * page.len().max(1));
            let last = through.min(reached + step as i64);
            let entries = self.range(item, reached, last).await?;
            if entries.len() as i64 != last - reached {
                return Err(StoreError::Corrupt(format!("the ledger lacks a version between {reached} and {last}")));
            }
            for entry in entries {
                if found < events {
                    found += entry.event_count();
                    page.push(entry);
                }
            }
        }
    }
}
