//! hotrow's HTTP API, for what happens off the clock: creating items and reading the books.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::items::Items;
use crate::load::traffic::Creations;
use crate::load::wire::{Inbox, Request};
use crate::load::{Endpoint, Generator, Pace};
use crate::reconcile::{Account, Books};
use crate::terminal;

const TIMEOUT: Duration = Duration::from_secs(60);
const CREATING_CONNECTIONS: u32 = 64;
/// Beyond this, listing the orders would take longer than placing them is worth.
const LISTED_ORDERS_MAX: i64 = 5_000_000;

#[derive(Clone, Default)]
pub struct Keys {
    pub admin: String,
    pub api: String,
}

#[derive(Deserialize)]
pub struct Item {
    id: String,
    pub available: i64,
    pub reserved: i64,
    pub sold: i64,
}

impl Item {
    fn account(&self) -> Account {
        Account { available: self.available, taken: self.reserved + self.sold }
    }
}

#[derive(Deserialize)]
struct Order {
    id: compact_str::CompactString,
    quantity: i64,
    status: compact_str::CompactString,
}

#[derive(Deserialize)]
struct Page<T> {
    data: Vec<T>,
    next: Option<String>,
}

pub struct Api {
    pub endpoint: Endpoint,
    pub keys: Keys,
}

impl Api {
    pub fn get(&self, path: &str) -> Result<String> {
        let Endpoint { address, host } = &self.endpoint;
        let mut stream =
            TcpStream::connect_timeout(address, TIMEOUT).with_context(|| format!("could not connect to {address}"))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let (mut request, mut inbox) = (Request::new(host), Inbox::default());
        request.start("GET").push(path);
        request.headers(Some(&self.keys.admin));
        stream.write_all(request.finish())?;
        loop {
            inbox.fill(&mut stream).with_context(|| format!("GET {path} got no answer"))?;
            if let Some(answer) = inbox.answer()? {
                let body = String::from_utf8_lossy(answer.body);
                ensure!(answer.status == 200, "GET {path} answered {}: {body}", answer.status);
                return Ok(body.into_owned());
            }
        }
    }

    fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        serde_json::from_str(&self.get(path)?).with_context(|| format!("could not read the answer to GET {path}"))
    }

    fn list<T: DeserializeOwned>(&self, path: &str, mut visit: impl FnMut(T) -> Result<()>) -> Result<()> {
        let mut after = String::new();
        loop {
            terminal::check_interrupt()?;
            let Page { data, next } = self.get_json(&format!("{path}?limit=1000{after}"))?;
            terminal::count_answers(data.len() as u64);
            data.into_iter().try_for_each(&mut visit)?;
            let Some(cursor) = next else { return Ok(()) };
            after = format!("&after={}", utf8_percent_encode(&cursor, NON_ALPHANUMERIC));
        }
    }

    pub fn create(&self, items: &Items) -> Result<()> {
        let connections = items.count.min(CREATING_CONNECTIONS) as usize;
        let mut generator = Generator::connect(std::slice::from_ref(&self.endpoint), connections, 1)?;
        let count = items.count.into();
        let outcomes = generator.run(&Creations::new(items, &self.keys.admin)?, Pace::counting(count))?.outcomes;
        ensure!(outcomes.accepted == count, "could not create the items with the admin key: {}", outcomes.problems());
        Ok(())
    }

    /// The first of the items.
    pub fn item(&self, items: &Items) -> Result<Item> {
        self.get_json(&format!("/v1/items/{}", items.id(0)))
    }

    pub fn books(&self, items: &Items) -> Result<Books> {
        if items.count > 1 {
            let mut accounts = vec![Account::default(); items.count as usize];
            self.list("/v1/items", |item: Item| {
                if let Some(index) = items.index_of(&item.id) {
                    accounts[index] = item.account();
                }
                Ok(())
            })?;
            return Ok(Books { items: accounts, order_ids: None });
        }
        let counters = self.item(items)?.account();
        if counters.taken > LISTED_ORDERS_MAX {
            return Ok(Books { items: vec![counters], order_ids: None });
        }
        let (mut ids, mut taken) = (Vec::new(), 0);
        self.list(&format!("/v1/items/{}/orders", items.id(0)), |order: Order| {
            ids.push(order.id.parse().with_context(|| format!("the order id {} is not a number", order.id))?);
            taken += if matches!(&*order.status, "reserved" | "confirmed") { order.quantity } else { 0 };
            Ok(())
        })?;
        Ok(Books { items: vec![Account { taken, ..counters }], order_ids: Some(ids) })
    }

    /// How many statements with this label the instance has sent to its stores.
    pub fn statement_count(&self, label: &str) -> Result<f64> {
        let (metrics, wanted) = (self.get("/metrics")?, format!("statement=\"{label}\""));
        let series: Vec<_> =
            metrics.lines().filter(|line| line.starts_with("hotrow_store_statements_total{")).collect();
        ensure!(!series.is_empty(), "/metrics has no hotrow_store_statements_total");
        let value = |line: &&str| line.rsplit(' ').next()?.parse::<f64>().ok();
        let total: Option<f64> = series.iter().filter(|line| line.contains(&wanted)).map(value).sum();
        total.context("could not read hotrow_store_statements_total")
    }
}
