//! The parameters of COMMIT.

use std::sync::Arc;

use super::{COMMIT_WINDOW, Contention};
use crate::domain::{Batch, ItemNumber, Order, Stock};
use crate::store::driver::Param;
use crate::store::rows::{self, TableBuilder};

/// The rows that some batches write, by table.
pub(super) struct Writes<'a> {
    waits_for_row: bool,
    batches: &'a [Arc<Batch>],
    placed: Vec<(ItemNumber, &'a Order)>,
    changed: Vec<(ItemNumber, &'a Order)>,
    adjustments: String,
    revisions: String,
}

impl<'a> Writes<'a> {
    pub fn of_one(batch: &'a Arc<Batch>, contention: Contention) -> Self {
        Self { waits_for_row: true, ..Self::new(std::slice::from_ref(batch), contention) }
    }

    pub fn of_a_group(batches: &'a [Arc<Batch>]) -> Self {
        Self::new(batches, Contention::OtherWriters)
    }

    fn new(batches: &'a [Arc<Batch>], contention: Contention) -> Self {
        let mut placed = vec![];
        let mut changed = vec![];
        let mut adjustments = vec![];
        let mut revisions = vec![];
        for batch in batches {
            placed.extend(batch.placed.iter().map(|order| (batch.item, &**order)));
            changed.extend(batch.changed.iter().map(|order| (batch.item, &**order)));
            adjustments.extend(batch.adjustment.as_deref().map(|adjustment| (batch.item, adjustment)));
            revisions.extend(batch.revised.as_deref().map(|(item, details)| (item, details)));
        }
        if contention != Contention::SoleWriter {
            placed.sort_unstable_by_key(|(item, order)| (*item, &order.buyer, order.slot.columns()));
        }
        changed.sort_unstable_by_key(|(item, order)| (*item, order.id));
        Self {
            waits_for_row: false,
            batches,
            placed,
            changed,
            adjustments: rows::with_items(&adjustments).json(),
            revisions: rows::revisions(&revisions).json(),
        }
    }

    pub fn params(&self) -> [Param<'_>; 6] {
        let batches = TableBuilder::of(self.batches)
            .with(|batch| &batch.item)
            .with(|batch| &batch.rules_revision)
            .int(|batch| (batch.now + COMMIT_WINDOW).0)
            .int(|batch| batch.adjustment.as_ref()?.request.change.expected().map(Stock::get))
            .with(|batch| &batch.delta)
            .int(|batch| i64::from(batch.revised.is_some()))
            .with(|batch| &batch.now)
            .with(|batch| &batch.events);
        let placed = TableBuilder::of(&self.placed)
            .with(|(item, _)| item)
            .with(|(_, order)| &order.id)
            .with(|(_, order)| &order.buyer)
            .with(|(_, order)| &order.slot)
            .with(|(_, order)| &order.key)
            .with(|(_, order)| &order.quantity)
            .with(|(_, order)| &order.unit_price)
            .with(|(_, order)| &order.currency)
            .with(|(_, order)| &order.placed_reference)
            .with(|(_, order)| &order.created_at)
            .with(|(_, order)| &order.status)
            .with(|(_, order)| &order.expires_at);
        let changed = TableBuilder::of(&self.changed)
            .with(|(item, _)| item)
            .with(|(_, order)| &order.id)
            .with(|(_, order)| &order.status)
            .with(|(_, order)| &order.expires_at)
            .with(|(_, order)| &order.revision)
            .with(|(_, order)| &order.confirmed_reference)
            .with(|(_, order)| &order.updated_at);
        [
            i64::from(self.waits_for_row).into(),
            batches.param(),
            placed.param(),
            changed.param(),
            self.adjustments.as_str().into(),
            self.revisions.as_str().into(),
        ]
    }
}
