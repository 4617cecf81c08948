//! Writes orders as CSV, a row for each line.

use std::io::Write;

use serde::Serialize;

use super::cells::guard_formula;
use super::export::{into_io, writer_for};
use crate::domain::{Currency, ItemId, Money, Order, OrderId, Quantity, Status, Timestamp};
use crate::store::{OrderVisitor, StoreError};

const HEADINGS: [&str; 13] = [
    "order_id",
    "item",
    "variant",
    "buyer",
    "status",
    "quantity",
    "refunded",
    "unit_price",
    "currency",
    "minor_digits",
    "reference",
    "created_at",
    "updated_at",
];

/// In the order of [`HEADINGS`].
#[derive(Serialize)]
struct OrderLine<'a> {
    order_id: OrderId,
    item: &'a str,
    variant: &'a str,
    buyer: &'a str,
    status: Status,
    quantity: Quantity,
    refunded: i64,
    unit_price: Option<Money>,
    currency: Option<&'a Currency>,
    minor_digits: Option<u16>,
    reference: &'a str,
    created_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Debug, thiserror::Error)]
pub enum OrderExportError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot write")]
    Output(#[from] std::io::Error),
}

/// Takes the orders that were placed at `from` or later, and before `to`.
pub struct OrderExport<Output: Write, Progress> {
    writer: csv::Writer<Output>,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    orders: u64,
    /// Is told how many items have been begun, and how many orders written.
    progress: Progress,
    items: u64,
}

impl<Output: Write, Progress: Fn(u64, u64)> OrderExport<Output, Progress> {
    pub fn start(
        output: Output,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
        progress: Progress,
    ) -> std::io::Result<Self> {
        let mut writer = writer_for(output);
        writer.write_record(HEADINGS).map_err(into_io)?;
        Ok(Self { writer, from, to, orders: 0, progress, items: 0 })
    }

    /// Returns how many orders it has written.
    pub fn finish(mut self) -> std::io::Result<u64> {
        self.writer.flush().map(|()| self.orders)
    }
}

impl<Output: Write, Progress: Fn(u64, u64)> OrderVisitor for OrderExport<Output, Progress> {
    type Error = OrderExportError;

    fn item(&mut self) {
        self.items += 1;
        (self.progress)(self.items, self.orders);
    }

    fn order(&mut self, item: &ItemId, order: &Order) -> Result<(), OrderExportError> {
        let is_early = self.from.is_some_and(|from| order.created_at < from);
        let is_late = self.to.is_some_and(|to| order.created_at >= to);
        if is_early || is_late {
            return Ok(());
        }
        let whole = OrderLine {
            order_id: order.id,
            item: &guard_formula(item.as_str()),
            variant: "",
            buyer: &guard_formula(order.buyer.as_str()),
            status: order.status,
            quantity: order.quantity,
            refunded: order.refunded(),
            unit_price: order.unit_price,
            currency: order.currency.as_ref(),
            minor_digits: order.currency.as_ref().and_then(Currency::minor_digits),
            reference: &guard_formula(order.reference().map_or("", |reference| reference.as_str())),
            created_at: order.created_at,
            updated_at: order.updated_at,
        };
        if order.lines.is_empty() {
            self.writer.serialize(&whole).map_err(into_io)?;
        }
        for (line, refunded) in order.lines_and_refunded() {
            let variant = &guard_formula(line.variant.as_str());
            let row = OrderLine { variant, quantity: line.quantity, refunded, unit_price: line.unit_price, ..whole };
            self.writer.serialize(row).map_err(into_io)?;
        }
        self.orders += 1;
        (self.progress)(self.items, self.orders);
        Ok(())
    }
}
