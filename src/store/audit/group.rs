//! Reads the rows of many small items with one statement for each table.

use std::collections::VecDeque;

use super::AuditError;
use super::item::Facts;
use crate::domain::audit::Audit;
use crate::domain::{Item, ItemNumber, SlotHasher};
use crate::store::driver::{Row, Statement};
use crate::store::rows::{LedgerRow, Stored};
use crate::store::{Result, Store};

/// An item with more rows than this in one table is audited alone.
const TABLE_ROWS_MAX: usize = 4000;

/// One table's rows, in the order of their items, and not yet decoded.
struct TableRows(VecDeque<(ItemNumber, Row)>);

impl TableRows {
    /// Lowers `through` to the last item whose rows have all come.
    async fn read(store: &Store, table: Statement, from: ItemNumber, through: &mut ItemNumber) -> Result<Self> {
        let reply = store.query(table, &[from.0.into(), through.0.into(), TABLE_ROWS_MAX.into()]).await?;
        let mut rows = VecDeque::new();
        for mut row in reply.rows {
            rows.push_back((ItemNumber::decode(&mut row)?, row));
        }
        if let Some((cut_off, _)) = rows.get(TABLE_ROWS_MAX - 1) {
            *through = ItemNumber(cut_off.0 - 1);
        }
        Ok(Self(rows))
    }

    /// Items must be asked for in their order.
    fn take<T: Stored>(&mut self, item: ItemNumber) -> Result<Vec<T>> {
        let count = self.0.partition_point(|(number, _)| *number <= item);
        let own_rows = self.0.drain(..count).filter(|(number, _)| *number == item);
        own_rows.map(|(_, mut row)| T::decode(&mut row)).collect()
    }
}

pub(super) struct GroupRows {
    standings: TableRows,
    orders: TableRows,
    adjustments: TableRows,
    ledger: TableRows,
    /// The rows of all items up to this one are here.
    pub through: ItemNumber,
}

impl GroupRows {
    /// In the order that an audit requires.
    pub async fn read(store: &Store, from: ItemNumber, mut through: ItemNumber) -> Result<Self> {
        let standings = TableRows::read(store, Statement::StandingsOfItems, from, &mut through).await?;
        let orders = TableRows::read(store, Statement::OrdersOfItems, from, &mut through).await?;
        let adjustments = TableRows::read(store, Statement::AdjustmentsOfItems, from, &mut through).await?;
        let ledger = TableRows::read(store, Statement::LedgerOfItems, from, &mut through).await?;
        Ok(Self { standings, orders, adjustments, ledger, through })
    }

    /// The item's number of orders, if its rows are sound. If they seem not to be, it may just have moved away.
    pub fn screen(&mut self, item: &Item, hasher: &SlotHasher) -> Result<Option<u64>, AuditError> {
        let number = item.number;
        let tables = (
            self.standings.take(number),
            self.orders.take(number),
            self.adjustments.take(number),
            self.ledger.take(number),
        );
        let (Ok(standings), Ok(orders), Ok(adjustments), Ok(ledger)) = tables else { return Ok(None) };
        let order_count = orders.len() as u64;
        let mut audit = Audit::new(item.clone(), hasher);
        let mut facts = Facts::default();
        standings.into_iter().for_each(|standing| audit.read_standing(standing, &mut facts));
        orders.into_iter().for_each(|order| audit.read_order(order, &mut facts));
        adjustments.into_iter().for_each(|adjustment| audit.read_adjustment(adjustment, &mut facts));
        ledger.into_iter().for_each(|row: LedgerRow| audit.read_entry(row.into(), &mut facts));
        Ok(facts.check(audit, || ())?.is_empty().then_some(order_count))
    }
}
