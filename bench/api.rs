//! hotrow's HTTP API, for what happens outside the measurement: creating items and reading what is stored.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::connection::ApiConnection;
use crate::items::ItemSet;
use crate::load::traffic::Creations;
use crate::load::{Generator, HttpEndpoint, LoadPace};
use crate::reconcile::{StockCount, StoredSales};
use crate::terminal;

const CREATING_CONNECTIONS: u32 = 64;
/// Beyond this, listing the orders would take longer than placing them is worth.
pub const LISTED_ORDERS_MAX: i64 = 5_000_000;

#[derive(Clone, Default)]
pub struct ServiceKeys {
    pub admin: String,
    pub api: String,
}

#[derive(Deserialize)]
pub struct ItemCounters {
    id: String,
    pub available: i64,
    pub reserved: i64,
    pub sold: i64,
}

impl ItemCounters {
    fn stock_count(&self) -> StockCount {
        StockCount { available: self.available, taken: self.reserved + self.sold }
    }
}

#[derive(Deserialize)]
struct ListedOrder {
    id: compact_str::CompactString,
    quantity: i64,
    status: compact_str::CompactString,
}

#[derive(Deserialize)]
struct ExpiredOrder {
    expires_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct ListPage<T> {
    data: Vec<T>,
    next: Option<String>,
}

pub struct ApiClient {
    pub endpoint: HttpEndpoint,
    pub keys: ServiceKeys,
}

impl ApiClient {
    pub fn get(&self, path: &str) -> Result<String> {
        self.call("GET", path, "")
    }

    fn call(&self, method: &str, path: &str, body: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(self.connect()?.call(method, path, body)?).into_owned())
    }

    pub fn connect(&self) -> Result<ApiConnection<'_>> {
        ApiConnection::open(&self.endpoint, &self.keys.admin)
    }

    fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        serde_json::from_str(&self.get(path)?).with_context(|| format!("could not read the answer to GET {path}"))
    }

    fn list<T: DeserializeOwned>(&self, path: &str, mut visit: impl FnMut(T) -> Result<()>) -> Result<()> {
        let mut after = String::new();
        loop {
            terminal::check_interrupt()?;
            let ListPage { data, next } = self.get_json(&format!("{path}?limit=1000{after}"))?;
            terminal::count_answers(data.len() as u64);
            data.into_iter().try_for_each(&mut visit)?;
            let Some(cursor) = next else { return Ok(()) };
            after = format!("&after={}", utf8_percent_encode(&cursor, NON_ALPHANUMERIC));
        }
    }

    pub fn create(&self, items: &ItemSet) -> Result<()> {
        let connections = items.count.min(CREATING_CONNECTIONS) as usize;
        let mut generator = Generator::connect(std::slice::from_ref(&self.endpoint), connections, 1)?;
        let count = items.count.into();
        let outcomes = generator.run(&Creations::new(items, &self.keys.admin)?, LoadPace::counting(count))?.outcomes;
        ensure!(outcomes.accepted == count, "could not create the items with the admin key: {}", outcomes.problems());
        Ok(())
    }

    /// The first of the items, with its orders.
    pub fn delete(&self, items: &ItemSet) -> Result<()> {
        self.call("DELETE", &format!("/v1/items/{}?with_orders=true", items.id(0)), "").map(drop)
    }

    /// The first of the items.
    pub fn item(&self, items: &ItemSet) -> Result<ItemCounters> {
        self.get_json(&format!("/v1/items/{}", items.id(0)))
    }

    /// Adds or removes stock, so that the first of the items has `items.stock` units on sale.
    pub fn restock(&self, items: &ItemSet) -> Result<()> {
        let delta = items.stock as i64 - self.item(items)?.available;
        if delta != 0 {
            self.call("POST", &format!("/v1/items/{}/adjustments", items.id(0)), &format!(r#"{{"delta":{delta}}}"#))?;
        }
        Ok(())
    }

    /// Each item's counters, by its index.
    pub fn stock_counts(&self, items: &ItemSet) -> Result<Vec<StockCount>> {
        if items.count == 1 {
            return Ok(vec![self.item(items)?.stock_count()]);
        }
        let mut counts = vec![StockCount::default(); items.count as usize];
        self.list("/v1/items", |item: ItemCounters| {
            if let Some(index) = items.index_of(&item.id) {
                counts[index] = item.stock_count();
            }
            Ok(())
        })?;
        Ok(counts)
    }

    /// For the first of the items.
    pub fn stored_sales(&self, items: &ItemSet) -> Result<StoredSales> {
        let counters = self.item(items)?.stock_count();
        if counters.taken > LISTED_ORDERS_MAX {
            return Ok(StoredSales { items: vec![counters], order_ids: None });
        }
        let mut ids = Vec::new();
        let mut taken = 0;
        self.list(&format!("/v1/items/{}/orders", items.id(0)), |order: ListedOrder| {
            ids.push(order.id.parse().with_context(|| format!("the order id {} is not a number", order.id))?);
            if matches!(&*order.status, "reserved" | "confirmed") {
                taken += order.quantity;
            }
            Ok(())
        })?;
        Ok(StoredSales { items: vec![StockCount { taken, ..counters }], order_ids: Some(ids) })
    }

    /// The longest that a hold of the first item outlived its deadline. All of its orders must have expired.
    pub fn longest_expiry_lag(&self, items: &ItemSet) -> Result<Duration> {
        let mut longest = Duration::ZERO;
        self.list(&format!("/v1/items/{}/orders", items.id(0)), |order: ExpiredOrder| {
            let lag = order.updated_at.duration_since(order.expires_at).try_into();
            longest = longest.max(lag.context("a hold ended before its deadline")?);
            Ok(())
        })?;
        Ok(longest)
    }

    /// How many statements with this label the instance has sent to its stores.
    pub fn statement_count(&self, label: &str) -> Result<f64> {
        let metrics = self.get("/metrics")?;
        let wanted = format!("statement=\"{label}\"");
        let series: Vec<_> =
            metrics.lines().filter(|line| line.starts_with("hotrow_store_statements_total{")).collect();
        ensure!(!series.is_empty(), "/metrics has no hotrow_store_statements_total");
        let mut total = 0.0;
        for line in series.iter().filter(|line| line.contains(&wanted)) {
            let value = line.rsplit(' ').next().unwrap_or_default();
            total += value.parse::<f64>().context("could not read hotrow_store_statements_total")?;
        }
        Ok(total)
    }
}
