//! Compares a copy with its source, row by row, while the source goes on selling.
//!
//! A page is read from the source, and from the target only once the copy has caught up with that
//! moment. So every row must be there: the same, or a later revision.

use super::{MoveError, Result, at};
use crate::domain::{Adjustment, Item, Key, Order, OrderId, Snapshot, Timestamp};
use crate::store::{CopyPage, ROWS_PER_PAGE, Store, StoreError, Wanted};

/// Enough that comparing outweighs the catching up between two pages.
const ORDERS_PER_STEP: usize = 4 * ROWS_PER_PAGE;

#[derive(Default)]
pub(super) struct Comparison {
    /// Orders placed after this are compared as they are copied.
    began: Option<Timestamp>,
    after_order: OrderId,
    after_key: Option<Key>,
    /// Rows that wait for the copy to catch up with them.
    waiting: Option<SourceRows>,
    is_done: bool,
}

/// Rows of the source, read when it was at `version` or before.
struct SourceRows {
    orders: Vec<Order>,
    adjustments: Vec<Adjustment>,
    version: i64,
}

impl Comparison {
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// The copy has reached the version of `original`. Returns how many orders were compared.
    pub async fn advance(&mut self, source: &Store, target: &Store, original: &Snapshot) -> Result<u64> {
        let item = &original.item;
        let began = *self.began.get_or_insert(original.now);
        let mut compared = 0;
        if let Some(waiting) = &self.waiting {
            if waiting.version > item.version {
                return Ok(0);
            }
            let SourceRows { orders, adjustments, .. } = waiting;
            self.check_orders(source, target, item, orders).await?;
            check_adjustments(target, item, adjustments).await?;
            compared = orders.len() as u64;
            if let Some(last) = orders.last() {
                self.after_order = last.id;
            }
            if let Some(last) = adjustments.last() {
                self.after_key = Some(last.key.clone());
            }
            let no_more_orders = orders.len() < ORDERS_PER_STEP || orders.iter().all(|order| order.created_at > began);
            let no_more_adjustments = adjustments.len() < ROWS_PER_PAGE;
            self.is_done = no_more_orders && no_more_adjustments;
            self.waiting = None;
        }
        if !self.is_done {
            self.waiting = Some(self.read_next(source, item).await.map_err(at(source))?);
        }
        Ok(compared)
    }

    async fn read_next(&self, source: &Store, item: &Item) -> Result<SourceRows, StoreError> {
        let orders = orders_after(source, item, self.after_order).await?;
        let adjustments = source.adjustments().page(item.number, self.after_key.as_ref()).await?;
        // Read last, so that no row above is from a later version.
        let snapshot = source.read(&item.id, &Wanted::item()).await?;
        let version = snapshot.map_or(0, |snapshot| snapshot.item.version);
        Ok(SourceRows { orders, adjustments, version })
    }

    /// Walks the source's orders and the target's side by side, in the order of their ids.
    async fn check_orders(&self, source: &Store, target: &Store, item: &Item, originals: &[Order]) -> Result<()> {
        let mut originals = originals.iter().peekable();
        let mut after = self.after_order;
        let mut only_in_target = vec![];
        while let Some(next) = originals.peek() {
            let copies = orders_after(target, item, after).await.map_err(at(target))?;
            let Some(last) = copies.last() else {
                return Err(MoveError::Differs(format!("order {} is missing", next.id)));
            };
            after = last.id;
            for copy in &copies {
                let Some(original) = originals.peek() else { break };
                if copy.id < original.id {
                    only_in_target.push(copy.id);
                } else {
                    check_order(original, copy)?;
                    originals.next();
                }
            }
        }
        // Ids are not in commit order, so these may have been placed after the page was read. The look-up
        // fails if the source lacks one.
        source.orders().by_id(item, only_in_target).await.map_err(at(source))?;
        Ok(())
    }
}

async fn orders_after(store: &Store, item: &Item, after: OrderId) -> Result<Vec<Order>, StoreError> {
    store.orders().page(item.number, after, ORDERS_PER_STEP).await
}

/// The copy must be the same, or a later revision that differs only in what a revision can change.
fn check_order(original: &Order, copy: &Order) -> Result<()> {
    let same = if copy.revision > original.revision {
        let Order { revision, status, confirmed_reference, updated_at, expires_at, refunds, .. } = original.clone();
        let rewound = Order { revision, status, confirmed_reference, updated_at, expires_at, refunds, ..copy.clone() };
        rewound == *original && copy.refunds.starts_with(&original.refunds)
    } else {
        copy == original
    };
    if !same {
        return Err(MoveError::Differs(format!("order {} is missing or not the same", original.id)));
    }
    Ok(())
}

async fn check_adjustments(target: &Store, item: &Item, originals: &[Adjustment]) -> Result<()> {
    let keys: Vec<_> = originals.iter().map(|original| &original.key).collect();
    let copies = target.adjustments().by_key(item.number, &keys).await.map_err(at(target))?;
    for (original, copy) in originals.iter().zip(copies) {
        if copy.as_ref() != Some(original) {
            let key = original.key.as_str();
            return Err(MoveError::Differs(format!("adjustment {key:?} is missing or not the same")));
        }
    }
    Ok(())
}

/// Reads back a page that has just been written.
pub(super) async fn page(target: &Store, item: &Item, page: &CopyPage) -> Result<()> {
    read_back(target, item, page, check_order).await
}

/// Reads back a page that was written earlier. The page was read anew, so its orders may be ahead of the
/// copy. A later page brings that change, and is checked.
pub(super) async fn earlier_page(target: &Store, item: &Item, page: &CopyPage) -> Result<()> {
    let either_may_be_later =
        |original: &Order, copy: &Order| check_order(original, copy).or_else(|_| check_order(copy, original));
    read_back(target, item, page, either_may_be_later).await
}

async fn read_back(
    target: &Store,
    item: &Item,
    page: &CopyPage,
    check: fn(&Order, &Order) -> Result<()>,
) -> Result<()> {
    let ids = page.orders.iter().map(|order| order.id).collect();
    let copies = target.orders().by_id(item, ids).await.map_err(|error| match error {
        StoreError::Corrupt(finding) => MoveError::Differs(finding),
        other => at(target)(other),
    })?;
    for (original, copy) in page.orders.iter().zip(&copies) {
        check(original, copy)?;
    }
    check_adjustments(target, item, &page.adjustments).await
}

/// Compares the two item rows while the source is frozen. The copy's counters were summed from the ledger,
/// so this also checks the source's.
pub(super) fn items(original: &Snapshot, copy: &Snapshot) -> Result<()> {
    let expected = Item { placement: copy.item.placement.clone(), ..original.item.clone() };
    if copy.item.counters != expected.counters {
        return Err(MoveError::Differs(format!(
            "the source has {:?}, and its ledger makes {:?}",
            expected.counters, copy.item.counters
        )));
    }
    if copy.item != expected || copy.details != original.details {
        return Err(MoveError::Differs("the rules or the variants are not the same".into()));
    }
    Ok(())
}
