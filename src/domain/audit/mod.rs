//! Recomputes an item's counters, limits and ledger from its rows. Shares no logic with `decide`.
//!
//! An audit keeps nothing for each order. It turns rows into facts, which its caller sorts, on disk if
//! need be. Each kind of fact is then checked in one pass:
//!
//! | Facts, sorted by | Check | Leave |
//! |---|---|---|
//! | Order | Its steps in the ledger against each other and its row | Facts about versions and buyers |
//! | Version | Each entry's deltas, no oversell, and the counters of the item and its variants | |
//! | Buyer | Keys, the limit of each order's time, and the standing | |
//! | Adjustment | Its row against the ledger | |
//!
//! The sale may go on meanwhile. The item row is read first, then the standings, orders and adjustments,
//! then the ledger to its end. Counters are checked as of the item row's version, and each order may
//! stand at any step that its history has reached since. A ledger entry up to that version is called
//! settled: all rows that it names were there to be read.

mod adjustments;
mod buyers;
mod orders;
mod versions;

pub use adjustments::AdjustmentFact;
pub use buyers::BuyerFact;
pub use orders::OrderFact;
pub use versions::VersionFact;

use super::{Adjustment, Entry, Event, Item, ItemKind, Order, Quantity, SlotHasher, Standing, Status, VariantId};

const FINDINGS_MAX: usize = 20;

/// Counters are arrays here: available, reserved and sold.
const AVAILABLE: usize = 0;

/// Takes the facts, to give them back sorted.
pub trait FactSink {
    fn about_order(&mut self, fact: OrderFact);
    fn about_version(&mut self, fact: VersionFact);
    fn about_buyer(&mut self, fact: BuyerFact);
    fn about_adjustment(&mut self, fact: AdjustmentFact);
}

pub struct Audit<'a> {
    item: Item,
    hasher: &'a SlotHasher,
    /// Of the last entry so far.
    version: i64,
    /// Each limit that the item had, with the version that ended it.
    earlier_limits: Vec<(i64, Option<Quantity>)>,
    /// Whether some rows may have been read before an erasure, and others after it.
    met_an_erasure: bool,
    findings: Vec<String>,
    /// How many findings came after the list was full.
    unlisted: usize,
}

impl<'a> Audit<'a> {
    pub fn new(item: Item, hasher: &'a SlotHasher) -> Self {
        Self { item, hasher, version: 0, earlier_limits: vec![], met_an_erasure: false, findings: vec![], unlisted: 0 }
    }

    pub fn read_standing(&mut self, standing: Standing, facts: &mut impl FactSink) {
        facts.about_buyer(BuyerFact::of_standing(standing));
    }

    pub fn read_order(&mut self, order: Order, facts: &mut impl FactSink) {
        let range = if order.slot.is_for_first_order() {
            self.hasher.first_range(&order.buyer)
        } else {
            self.hasher.key_range(&order.buyer, &order.key)
        };
        if order.slot.range() != range {
            self.find(format!("order {} is in a slot where a retry would not find it", order.id));
        }
        if order.status == Status::Reserved && order.expires_at.is_none() {
            self.find(format!("order {} is reserved but would never expire", order.id));
        }
        let units_in_lines: i128 = order.lines.iter().map(|line| i128::from(line.quantity.get())).sum();
        let units_due_in_lines = if self.item.kind == ItemKind::Plain { 0 } else { order.quantity.get() };
        if units_in_lines != units_due_in_lines.into() {
            self.find(format!("order {} has {units_in_lines} units in its lines, not {units_due_in_lines}", order.id));
        }
        facts.about_order(OrderFact::of_row(&order));
        facts.about_buyer(BuyerFact::of_order(order));
    }

    pub fn read_adjustment(&mut self, adjustment: Adjustment, facts: &mut impl FactSink) {
        facts.about_adjustment(AdjustmentFact::of_row(adjustment));
    }

    /// Entries come in order.
    pub fn read_entry(&mut self, entry: Entry, facts: &mut impl FactSink) {
        let version = entry.version;
        if version != self.version + 1 {
            self.find(format!("the ledger jumps from version {} to {version}", self.version));
        }
        self.version = version;
        for (position, (event, id)) in (0..).zip(entry.orders()) {
            facts.about_order(OrderFact::of_step(id, version, position, event));
        }
        let is_settled = self.is_settled(version);
        for event in entry.events {
            match event {
                Event::Adjusted { key, delta, variant, is_write_off } => {
                    // What a refund does to the stock is taken from its order's row.
                    if is_settled && !is_write_off {
                        self.count_adjustment(version, delta.get(), variant.as_ref(), facts);
                    }
                    facts.about_adjustment(AdjustmentFact::of_event(key, delta, variant, is_settled));
                }
                Event::Revised { previous_limit } if is_settled => self.end_limit(version, previous_limit),
                Event::Erased(_) => self.met_an_erasure |= !is_settled,
                Event::Revised { .. } | Event::Orders(..) | Event::PartlyRefunded(..) => {}
            }
        }
        if is_settled {
            facts.about_version(VersionFact::of_entry(version, entry.delta));
        }
    }

    fn count_adjustment(&mut self, version: i64, delta: i64, variant: Option<&VariantId>, facts: &mut impl FactSink) {
        if variant.is_none() || self.item.kind == ItemKind::Variants {
            facts.about_version(VersionFact::of_change(version, None, [delta, 0, 0]));
        }
        if let Some(variant) = variant
            && let Some(number) = self.number_of(variant, version)
        {
            facts.about_version(VersionFact::of_change(version, Some(number), [delta, 0, 0]));
        }
    }

    /// For a variant that a settled entry names.
    fn number_of(&mut self, variant: &VariantId, version: i64) -> Option<usize> {
        let number = self.item.variants.iter().position(|known| known.id == *variant);
        if number.is_none() {
            self.find(format!(
                "ledger version {version} is about the variant {:?}, which has no row",
                variant.as_str()
            ));
        }
        number
    }

    fn is_settled(&self, version: i64) -> bool {
        version <= self.item.version
    }

    /// Most revisions leave the limit alone, and take no room here.
    fn end_limit(&mut self, version: i64, limit: Option<Quantity>) {
        self.earlier_limits.pop_if(|(_, earlier)| *earlier == limit);
        self.earlier_limits.push((version, limit));
    }

    fn limit_at(&self, version: i64) -> Option<Quantity> {
        let position = self.earlier_limits.partition_point(|(ended, _)| *ended < version);
        self.earlier_limits.get(position).map_or(self.item.rules.per_buyer_limit, |(_, limit)| *limit)
    }

    /// What is wrong, in words. Empty if the rows keep every promise.
    pub fn finish(mut self) -> Vec<String> {
        if self.version < self.item.version {
            self.find(format!("the item is at version {}, but its ledger ends at {}", self.item.version, self.version));
        }
        if self.unlisted > 0 {
            self.findings.push(format!("and {} more", self.unlisted));
        }
        self.findings
    }

    fn find(&mut self, finding: String) {
        if self.findings.len() < FINDINGS_MAX {
            self.findings.push(finding);
        } else {
            self.unlisted += 1;
        }
    }
}
