//! Audits one item of any size, a page at a time.

use super::sorter::Sorter;
use super::{AuditError, AuditStep};
use crate::domain::audit::{AdjustmentFact, Audit, BuyerFact, FactSink, OrderFact, VersionFact};
use crate::domain::{Item, OrderId, SlotHasher};
use crate::store::{ROWS_PER_PAGE, Result, Store, Wanted};

/// Ledger entries to a read. One can hold thousands of events.
const LEDGER_SPAN: i64 = 128;
/// An order counts when it is read, when the ledger is, and twice when its facts are checked.
const STEPS_PER_ORDER: u64 = 4;

#[derive(Default)]
pub(super) struct Facts {
    orders: Sorter<OrderFact>,
    versions: Sorter<VersionFact>,
    buyers: Sorter<BuyerFact>,
    adjustments: Sorter<AdjustmentFact>,
}

impl FactSink for Facts {
    fn about_order(&mut self, fact: OrderFact) {
        self.orders.push(fact);
    }

    fn about_version(&mut self, fact: VersionFact) {
        self.versions.push(fact);
    }

    fn about_buyer(&mut self, fact: BuyerFact) {
        self.buyers.push(fact);
    }

    fn about_adjustment(&mut self, fact: AdjustmentFact) {
        self.adjustments.push(fact);
    }
}

impl Facts {
    /// Returns the findings. `pass_done` is called after each of the two long passes.
    pub fn check(mut self, mut audit: Audit, pass_done: impl Fn()) -> Result<Vec<String>, AuditError> {
        std::mem::take(&mut self.orders).read_sorted(|facts| audit.check_orders(facts, &mut self))?;
        pass_done();
        self.versions.read_sorted(|facts| audit.check_versions(facts))?;
        self.buyers.read_sorted(|facts| audit.check_buyers(facts))?;
        self.adjustments.read_sorted(|facts| audit.check_adjustments(facts))?;
        pass_done();
        Ok(audit.finish())
    }
}

/// An item's rows, read and not yet checked.
pub(super) struct ReadItem<'a> {
    audit: Audit<'a>,
    facts: Facts,
    /// As counted before the reading.
    pub orders: u64,
}

impl<'a> ReadItem<'a> {
    pub async fn read(store: &Store, item: Item, hasher: &'a SlotHasher, report: &impl Fn(AuditStep)) -> Result<Self> {
        let mut audit = Audit::new(item.clone(), hasher);
        let mut facts = Facts::default();
        let orders = store.orders().count(item.number).await?;
        report(AuditStep::Expected(STEPS_PER_ORDER * orders));

        let mut after = None;
        loop {
            let page = store.standings().page(item.number, after.as_ref()).await?;
            after = page.get(ROWS_PER_PAGE - 1).map(|last| last.buyer.clone());
            page.into_iter().for_each(|standing| audit.read_standing(standing, &mut facts));
            if after.is_none() {
                break;
            }
        }

        let mut after = Some(OrderId(i64::MIN));
        let mut unreported = orders;
        while let Some(id) = after {
            let page = store.orders().page(item.number, id, ROWS_PER_PAGE).await?;
            after = page.get(ROWS_PER_PAGE - 1).map(|last| last.id);
            let done = unreported.min(page.len() as u64);
            unreported -= done;
            report(AuditStep::Done(done));
            page.into_iter().for_each(|order| audit.read_order(order, &mut facts));
        }

        let mut after = None;
        loop {
            let page = store.adjustments().page(item.number, after.as_ref()).await?;
            after = page.get(ROWS_PER_PAGE - 1).map(|last| last.key.clone());
            page.into_iter().for_each(|adjustment| audit.read_adjustment(adjustment, &mut facts));
            if after.is_none() {
                break;
            }
        }

        let version = store.read(&item.id, &Wanted::item()).await?.map_or(0, |snapshot| snapshot.item.version);
        for after in (0..version).step_by(LEDGER_SPAN as usize) {
            let entries = store.ledger().range(item.number, after, version.min(after + LEDGER_SPAN)).await?;
            if entries.is_empty() {
                break;
            }
            entries.into_iter().for_each(|entry| audit.read_entry(entry, &mut facts));
        }
        report(AuditStep::Done(unreported + orders));
        Ok(Self { audit, facts, orders })
    }

    pub fn check(self, report: &impl Fn(AuditStep)) -> Result<Vec<String>, AuditError> {
        self.facts.check(self.audit, || report(AuditStep::Done(self.orders)))
    }
}
