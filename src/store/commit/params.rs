//! The parameters of COMMIT. What a batch's new orders share is sent once, and what is usual is not sent.

use std::sync::Arc;

use super::{COMMIT_WINDOW, CommitOptions, Contention};
use crate::domain::{Batch, ItemNumber, Order, VariantChange};
use crate::store::driver::{NestedTable, Param};
use crate::store::rows::{self, TableBuilder};

/// The rows that some batches write, by table.
pub(super) struct Writes<'a> {
    /// `None` for batches that share a transaction.
    options: Option<&'a CommitOptions>,
    batches: &'a [Arc<Batch>],
    /// The batches that place orders, and all of their orders.
    placing: Vec<&'a Batch>,
    placed: Vec<&'a Order>,
    changed: Vec<(ItemNumber, &'a Order)>,
    variants: Vec<(ItemNumber, &'a VariantChange)>,
    standings: String,
    adjustments: String,
    revisions: String,
    /// The orders that get a reference. Only MySQL uses this, for lack of a partial index.
    referenced: String,
}

impl<'a> Writes<'a> {
    pub fn new(batches: &'a [Arc<Batch>], options: Option<&'a CommitOptions>) -> Self {
        let is_sole_writer = options.is_some_and(|options| options.contention == Contention::SoleWriter);
        let mut placed = Vec::<&Order>::new();
        let mut changed = vec![];
        let mut variants = vec![];
        let mut standings = vec![];
        let mut adjustments = vec![];
        let mut revisions = vec![];
        let mut referenced = vec![];
        for batch in batches {
            let start = placed.len();
            placed.extend(batch.placed.iter().map(|order| &**order));
            if !is_sole_writer {
                placed[start..].sort_unstable_by_key(|order| order.slot);
            }
            changed.extend(batch.changed.iter().map(|order| (batch.item, &**order)));
            variants.extend(batch.variants.iter().map(|change| (batch.item, change)));
            standings.extend(batch.standings.iter().map(|change| (batch.item, change)));
            adjustments.extend(batch.adjustments.iter().map(|adjustment| (batch.item, &**adjustment)));
            revisions.extend(batch.revised.as_deref().map(|(item, details)| (item, details)));
            let placed_with_one = batch.placed.iter().filter(|order| order.placed_reference.is_some());
            let confirmed_with_one = batch.changed.iter().filter(|order| order.confirmed_reference.is_some());
            referenced.extend(placed_with_one.chain(confirmed_with_one).map(|order| (batch.item, &order.id)));
        }
        changed.sort_unstable_by_key(|(item, order)| (*item, order.id));
        Self {
            options,
            batches,
            placing: batches.iter().map(|batch| &**batch).filter(|batch| !batch.placed.is_empty()).collect(),
            placed,
            changed,
            variants,
            standings: rows::with_items(&standings).json(),
            adjustments: rows::with_items(&adjustments).json(),
            revisions: rows::revisions(&revisions).json(),
            referenced: rows::with_items(&referenced).json(),
        }
    }

    pub fn params(&self) -> [Param<'_>; 12] {
        let leader = self.options.and_then(|options| options.follows.as_ref());
        [
            i64::from(self.options.is_some()).into(),
            i64::from(self.options.is_some_and(|options| options.skips_repeats)).into(),
            Param::Int(leader.map(|ids| ids.start().0)),
            Param::Int(leader.map(|ids| ids.end().0)),
            self.batch_table(),
            self.placed_table(),
            self.changed_table(),
            rows::with_items(&self.variants).param(),
            self.standings.as_str().into(),
            self.adjustments.as_str().into(),
            self.revisions.as_str().into(),
            self.referenced.as_str().into(),
        ]
    }

    /// PostgreSQL has a cheaper form of the routine for one batch.
    fn is_lone(&self) -> bool {
        self.batches.len() == 1
    }

    fn batch_table(&self) -> Param<'_> {
        TableBuilder::of(self.batches)
            .with(|batch| &batch.item)
            .with(|batch| &batch.rules_revision)
            .int(|batch| (batch.now + COMMIT_WINDOW).0)
            .with(|batch| &batch.delta)
            .with(|batch| &batch.raises_revision)
            .with(|batch| &batch.now)
            .with(|batch| &batch.events)
            .int(|batch| batch.placed.len() as i64)
            .with(|batch| &batch.expected)
            .scalar_if(self.is_lone())
            .param()
    }

    fn placed_table(&self) -> Param<'_> {
        let shared = TableBuilder::of(&self.placing)
            .with(|batch| &batch.item)
            .with(|batch| &batch.placed[0].unit_price)
            .with(|batch| &batch.placed[0].currency)
            .with(|batch| &batch.placed[0].created_at)
            .with(|batch| &batch.placed[0].status)
            .with(|batch| &batch.placed[0].expires_at)
            .scalar_if(self.is_lone());
        let unless = |usual: i64, number: i64| (number != usual).then_some(number);
        let own = TableBuilder::of(&self.placed)
            .with(|order| &order.id)
            .with(|order| &order.slot.buyer_hash)
            .with(|order| &order.buyer)
            .with(|order| &order.key)
            .int(|order| unless(1, order.quantity.get()))
            .int(|order| unless(0, order.slot.number))
            .with(|order| &order.placed_reference)
            .with(|order| &order.lines);
        let sizes = self.placing.iter().map(|batch| batch.placed.len()).collect();
        Param::Nested(NestedTable { outer: shared.table(), inner: own.table(), sizes })
    }

    fn changed_table(&self) -> Param<'_> {
        TableBuilder::of(&self.changed)
            .with(|(item, _)| item)
            .with(|(_, order)| &order.id)
            .with(|(_, order)| &order.status)
            .with(|(_, order)| &order.revision)
            .with(|(_, order)| &order.updated_at)
            .with(|(_, order)| &order.expires_at)
            .with(|(_, order)| &order.confirmed_reference)
            .with(|(_, order)| &order.refunds)
            .param()
    }
}
