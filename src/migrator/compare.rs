//! Holds a copy against its source, row by row, while the source goes on selling.
//!
//! A page is read from the source, and from the target only once the copy has caught up with that
//! moment. So every row must be there: the same, or a later revision.

use super::{MoveError, Result, at};
use crate::domain::{Adjustment, Item, Key, Order, OrderId, Snapshot, Timestamp};
use crate::store::{CopyPage, OrderFilter, ROWS_PER_PAGE, Store, StoreError, Wanted};

/// Enough that comparing outweighs the catching up between two pages.
const ORDERS_PER_STEP: usize = 4 * ROWS_PER_PAGE;

#[derive(Default)]
pub(super) struct Comparison {
    /// Orders placed after this are compared as they are copied.
    began: Option<Timestamp>,
    after_order: OrderId,
    after_key: Option<Key>,
    waiting: Option<Waiting>,
    is_done: bool,
}

/// Rows of the source, read when it was at `version` or before.
struct Waiting {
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
        let (item, began) = (&original.item, *self.began.get_or_insert(original.now));
        let mut compared = 0;
        if let Some(waiting) = &self.waiting {
            if waiting.version > item.version {
                return Ok(0);
            }
            self.check(source, target, item, waiting).await?;
            let Waiting { orders, adjustments, .. } = waiting;
            compared = orders.len() as u64;
            self.after_order = orders.last().map_or(self.after_order, |order| order.id);
            self.after_key = adjustments.last().map(|last| last.request.key.clone()).or(self.after_key.take());
            let no_more_orders = orders.len() < ORDERS_PER_STEP || orders.iter().all(|order| order.created_at > began);
            self.is_done = no_more_orders && adjustments.len() < ROWS_PER_PAGE;
            self.waiting = None;
        }
        if !self.is_done {
            let read = async {
                let orders = source
                    .orders()
                    .page(item.number, &OrderFilter::default(), self.after_order, ORDERS_PER_STEP)
                    .await?;
                let adjustments = source.adjustments().page(item.number, self.after_key.as_ref()).await?;
                let version = source.read(&item.id, &Wanted::item()).await?.map_or(0, |now| now.item.version);
                Ok(Waiting { orders, adjustments, version })
            };
            self.waiting = Some(read.await.map_err(at(source))?);
        }
        Ok(compared)
    }

    async fn check(&self, source: &Store, target: &Store, item: &Item, waiting: &Waiting) -> Result<()> {
        let (mut originals, mut after, mut newcomers) = (waiting.orders.iter().peekable(), self.after_order, vec![]);
        while let Some(missing) = originals.peek().map(|order| order.id) {
            let copies = target
                .orders()
                .page(item.number, &OrderFilter::default(), after, ORDERS_PER_STEP)
                .await
                .map_err(at(target))?;
            after = copies.last().ok_or_else(|| MoveError::Differs(format!("order {missing} is missing")))?.id;
            for copy in &copies {
                match originals.peek() {
                    Some(original) if copy.id < original.id => newcomers.push(copy.id),
                    Some(original) => {
                        orders(original, copy)?;
                        originals.next();
                    }
                    None => break,
                }
            }
        }
        // Ids are not in commit order, so these may have been placed after the page was read.
        source.orders().by_id(item, newcomers).await.map_err(at(source))?;

        for original in &waiting.adjustments {
            adjustment(target, item, original).await?;
        }
        Ok(())
    }
}

fn orders(original: &Order, copy: &Order) -> Result<()> {
    let same = if copy.revision > original.revision {
        let Order { revision, status, confirmed_reference, updated_at, expires_at, .. } = original.clone();
        Order { revision, status, confirmed_reference, updated_at, expires_at, ..copy.clone() } == *original
    } else {
        copy == original
    };
    same.then_some(()).ok_or_else(|| MoveError::Differs(format!("order {} is missing or not the same", original.id)))
}

async fn adjustment(target: &Store, item: &Item, original: &Adjustment) -> Result<()> {
    let key = &original.request.key;
    let same = target.adjustments().by_key(item.number, key).await.map_err(at(target))?.as_ref() == Some(original);
    same.then_some(())
        .ok_or_else(|| MoveError::Differs(format!("adjustment {:?} is missing or not the same", key.as_str())))
}

/// Reads back a page that has just been written.
pub(super) async fn page(target: &Store, item: &Item, page: &CopyPage) -> Result<()> {
    read_back(target, item, page, orders).await
}

/// Here the source may be ahead, since the page was read anew. A later page brings that change, and is checked.
pub(super) async fn earlier_page(target: &Store, item: &Item, page: &CopyPage) -> Result<()> {
    read_back(target, item, page, |original, copy| orders(original, copy).or_else(|_| orders(copy, original))).await
}

async fn read_back(target: &Store, item: &Item, page: &CopyPage, same: fn(&Order, &Order) -> Result<()>) -> Result<()> {
    let ids = page.orders.iter().map(|order| order.id).collect();
    let copies = target.orders().by_id(item, ids).await.map_err(|error| match error {
        StoreError::Corrupt(finding) => MoveError::Differs(finding),
        other => at(target)(other),
    })?;
    page.orders.iter().zip(&copies).try_for_each(|(original, copy)| same(original, copy))?;
    for original in &page.adjustments {
        adjustment(target, item, original).await?;
    }
    Ok(())
}

/// Under the freeze. The copy's counters were summed from the ledger, so this also checks the source's.
pub(super) fn items(original: &Snapshot, copy: &Snapshot) -> Result<()> {
    let expected = Item { placement: copy.item.placement.clone(), ..original.item.clone() };
    if copy.item.counters != expected.counters {
        return Err(MoveError::Differs(format!(
            "the source has {:?}, and its ledger makes {:?}",
            expected.counters, copy.item.counters
        )));
    }
    let same = copy.item == expected && copy.details == original.details;
    same.then_some(()).ok_or_else(|| MoveError::Differs("the rules are not the same".into()))
}
