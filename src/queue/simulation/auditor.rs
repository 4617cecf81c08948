//! The auditor's own reading of the tables. It shares no SQL and no rule with the store or with `decide`.

use std::collections::BTreeMap;
use std::sync::Arc;

pub use rusqlite::Connection as StoreConnection;
use rusqlite::{Result, Row};
use serde_json::Value;

use crate::domain::{Purchase, Status, Timestamp, VariantUnits};

pub struct ItemRecord {
    pub first_stock: i64,
    pub available: i64,
    pub reserved: i64,
    pub sold: i64,
    pub rules: RuleRecord,
    /// False if its counters are only the sums of its variants'.
    pub has_own_stock: bool,
    /// By id.
    pub variants: BTreeMap<String, VariantRecord>,
    /// By commit, and within one by buyer and key. Ids come from the real clock, so a run must not depend on them.
    pub orders: Vec<Arc<OrderRecord>>,
    /// By key.
    pub adjustments: BTreeMap<String, AdjustmentRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuleRecord {
    pub price: Option<i64>,
    pub limit: Option<i64>,
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    pub hold_seconds: Option<i64>,
    pub public: bool,
    pub challenge: bool,
    pub paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VariantRecord {
    pub first_stock: Option<i64>,
    pub available: Option<i64>,
    pub reserved: i64,
    pub sold: i64,
    pub price: Option<i64>,
}

/// Units by the id of their variant.
pub type Lines = BTreeMap<String, i64>;

pub fn lines_of(units: &[VariantUnits]) -> Lines {
    units.iter().map(|line| (line.variant.to_string(), line.quantity.get())).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OrderRecord {
    pub id: i64,
    pub buyer: String,
    pub key: String,
    pub quantity: i64,
    pub unit_price: Option<i64>,
    pub created_at: Timestamp,
    pub status: Status,
    pub expires_at: Option<Timestamp>,
    pub lines: Lines,
    pub line_prices: BTreeMap<String, Option<i64>>,
    pub refunds: Vec<RefundRecord>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefundRecord {
    pub key: Option<String>,
    pub quantity: i64,
    pub lines: Lines,
    pub restock: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AdjustmentRecord {
    pub variant: Option<String>,
    pub delta: i64,
    pub expected: Option<i64>,
    pub on_hand: Option<i64>,
}

impl ItemRecord {
    pub fn order(&self, id: i64) -> Option<&OrderRecord> {
        self.orders.iter().find(|order| order.id == id).map(Arc::as_ref)
    }

    pub fn orders_of(&self, buyer: &str) -> impl Iterator<Item = &OrderRecord> {
        self.orders.iter().filter(move |order| order.buyer == buyer).map(Arc::as_ref)
    }

    /// The order with this purchase's buyer and key.
    pub fn order_for(&self, purchase: &Purchase) -> Option<&OrderRecord> {
        self.orders.iter().find(|order| order.has_name_of(purchase)).map(Arc::as_ref)
    }

    pub fn units_held_by(&self, buyer: &str) -> i64 {
        self.orders_of(buyer).filter(|order| !order.is_returned()).map(|order| order.left(None)).sum()
    }

    /// What is available and what is reserved of a variant's own stock or, for `None`, of the item's.
    pub fn own_stock(&self, variant: Option<&str>) -> Option<(i64, i64)> {
        let Some(id) = variant else { return self.has_own_stock.then_some((self.available, self.reserved)) };
        let variant = self.variants.get(id)?;
        Some((variant.available?, variant.reserved))
    }
}

impl OrderRecord {
    pub fn has_name_of(&self, purchase: &Purchase) -> bool {
        self.buyer == purchase.buyer.as_str() && self.key == purchase.key.as_str()
    }

    pub fn has_units_of(&self, purchase: &Purchase) -> bool {
        self.quantity == purchase.quantity.get() && self.lines == lines_of(&purchase.lines)
    }

    /// The units that are not refunded: of one variant or, for `None`, in all.
    pub fn left(&self, variant: Option<&str>) -> i64 {
        let refunded: i64 = self.refunds.iter().map(|refund| refund.units(variant)).sum();
        variant.map_or(self.quantity, |id| self.lines.get(id).copied().unwrap_or(0)) - refunded
    }

    pub fn is_returned(&self) -> bool {
        matches!(self.status, Status::Cancelled | Status::Expired | Status::Refunded)
    }
}

impl RefundRecord {
    pub fn units(&self, variant: Option<&str>) -> i64 {
        variant.map_or(self.quantity, |id| self.lines.get(id).copied().unwrap_or(0))
    }
}

/// Reading every order after every commit would take most of a run's time, so triggers note the rows that change.
pub fn watch_orders(connection: &StoreConnection) -> Result<()> {
    connection.execute_batch(
        "CREATE TABLE touched_orders (item INTEGER, id INTEGER);
         CREATE TRIGGER note_insert AFTER INSERT ON hotrow_orders
         BEGIN INSERT INTO touched_orders VALUES (NEW.item, NEW.id); END;
         CREATE TRIGGER note_update AFTER UPDATE ON hotrow_orders
         BEGIN INSERT INTO touched_orders VALUES (OLD.item, OLD.id), (NEW.item, NEW.id); END;
         CREATE TRIGGER note_delete AFTER DELETE ON hotrow_orders
         BEGIN INSERT INTO touched_orders VALUES (OLD.item, OLD.id); END;",
    )
}

pub fn read_clock(connection: &StoreConnection) -> Result<Timestamp> {
    connection.prepare_cached("SELECT now FROM hotrow_clock")?.query_row([], |row| row.get(0)).map(Timestamp)
}

/// `earlier` are the item's orders as the last call found them.
pub fn read_item(connection: &StoreConnection, id: &str, earlier: &[Arc<OrderRecord>]) -> Result<ItemRecord> {
    let sql = "SELECT number, first_stock, available, reserved, sold,
                      price, per_buyer_limit, starts_at, ends_at, hold_seconds, is_public, challenge, paused, kind
               FROM hotrow_items WHERE id = ?";
    connection.prepare_cached(sql)?.query_row([id], |row| {
        let number = row.get("number")?;
        Ok(ItemRecord {
            first_stock: row.get("first_stock")?,
            available: row.get("available")?,
            reserved: row.get("reserved")?,
            sold: row.get("sold")?,
            rules: RuleRecord {
                price: row.get("price")?,
                limit: row.get("per_buyer_limit")?,
                starts_at: optional_time(row, "starts_at")?,
                ends_at: optional_time(row, "ends_at")?,
                hold_seconds: row.get("hold_seconds")?,
                public: row.get("is_public")?,
                challenge: row.get("challenge")?,
                paused: row.get("paused")?,
            },
            has_own_stock: row.get::<_, String>("kind")? != "variants",
            variants: read_variants(connection, number)?,
            orders: read_orders(connection, number, earlier)?,
            adjustments: read_adjustments(connection, number)?,
        })
    })
}

fn read_orders(connection: &StoreConnection, item: i64, earlier: &[Arc<OrderRecord>]) -> Result<Vec<Arc<OrderRecord>>> {
    let sql = "SELECT DISTINCT id, buyer, idempotency_key, quantity, unit_price, created_at, status, expires_at,
                               variant_lines, refunds
               FROM touched_orders LEFT JOIN hotrow_orders USING (item, id)
               WHERE item = ? ORDER BY buyer, idempotency_key";
    let mut orders = earlier.to_vec();
    let mut statement = connection.prepare_cached(sql)?;
    let mut rows = statement.query([item])?;
    while let Some(row) = rows.next()? {
        let id = row.get("id")?;
        let Some(buyer) = row.get("buyer")? else {
            // The row is gone.
            orders.retain(|order| order.id != id);
            continue;
        };
        let lines = json_list(row, "variant_lines")?;
        let order = Arc::new(OrderRecord {
            id,
            buyer,
            key: row.get("idempotency_key")?,
            quantity: row.get("quantity")?,
            unit_price: row.get("unit_price")?,
            created_at: Timestamp(row.get("created_at")?),
            status: row.get::<_, String>("status")?.parse().unwrap(),
            expires_at: optional_time(row, "expires_at")?,
            lines: lines.iter().map(|line| (text(&line[0]), line[1].as_i64().unwrap())).collect(),
            line_prices: lines.iter().map(|line| (text(&line[0]), line[2].as_i64())).collect(),
            refunds: json_list(row, "refunds")?.iter().map(refund_record).collect(),
        });
        match orders.iter_mut().find(|known| known.id == id) {
            Some(known) => *known = order,
            None => orders.push(order),
        }
    }
    connection.prepare_cached("DELETE FROM touched_orders WHERE item = ?")?.execute([item])?;
    Ok(orders)
}

fn refund_record(refund: &Value) -> RefundRecord {
    let lines = refund["lines"].as_array().into_iter().flatten();
    RefundRecord {
        key: refund.get("key").map(text),
        quantity: refund["quantity"].as_i64().unwrap(),
        lines: lines.map(|line| (text(&line["variant"]), line["quantity"].as_i64().unwrap())).collect(),
        restock: refund["restock"].as_bool().unwrap(),
    }
}

fn read_variants(connection: &StoreConnection, item: i64) -> Result<BTreeMap<String, VariantRecord>> {
    let sql = "SELECT id, first_stock, available, reserved, sold, price FROM hotrow_variants WHERE item = ?";
    let read = |row: &Row| {
        let (id, first_stock, available, reserved, sold, price) = row.try_into()?;
        Ok((id, VariantRecord { first_stock, available, reserved, sold, price }))
    };
    connection.prepare_cached(sql)?.query_map([item], read)?.collect()
}

fn read_adjustments(connection: &StoreConnection, item: i64) -> Result<BTreeMap<String, AdjustmentRecord>> {
    let sql = "SELECT idempotency_key, variant, delta, expected, on_hand FROM hotrow_adjustments WHERE item = ?";
    let read = |row: &Row| {
        let (key, variant, delta, expected, on_hand) = row.try_into()?;
        Ok((key, AdjustmentRecord { variant, delta, expected, on_hand }))
    };
    connection.prepare_cached(sql)?.query_map([item], read)?.collect()
}

fn json_list(row: &Row, column: &str) -> Result<Vec<Value>> {
    Ok(row.get::<_, Option<String>>(column)?.map_or(vec![], |json| serde_json::from_str(&json).unwrap()))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

fn optional_time(row: &Row, column: &str) -> Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Timestamp))
}
