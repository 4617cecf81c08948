//! What a crowd of readers costs the sale.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use memchr::memmem;

use super::Trial;
use crate::api::ApiClient;
use crate::items::{AMPLE_STOCK, ItemSet};
use crate::load;
use crate::sample::{Figure, Sample};

const LARGE_ITEM_ORDERS: u64 = 3_000_000;
const LISTING_CLIENTS: u64 = 20;
const OTHER_ITEMS: u32 = 200;
const OTHER_ITEMS_RATE: f64 = 200.0;

/// Clients that page through one list, and start again at its end. They read no more of a page than its cursor.
struct Readers<'a> {
    api: &'a ApiClient,
    path: String,
    stop: AtomicBool,
    bytes: AtomicU64,
}

impl<'a> Readers<'a> {
    fn of(api: &'a ApiClient, path: String) -> Self {
        Self { api, path, stop: AtomicBool::new(false), bytes: AtomicU64::new(0) }
    }

    fn read_during<T>(&self, clients: u64, work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..clients).map(|_| scope.spawn(|| self.read())).collect();
            let result = work();
            self.stop.store(true, Relaxed);
            threads.into_iter().try_for_each(load::join)?;
            result
        })
    }

    fn read(&self) -> Result<()> {
        let mut connection = self.api.connect()?;
        let mut after = String::new();
        while !self.stop.load(Relaxed) {
            let page = connection.call("GET", &format!("{}{after}", self.path), "")?;
            self.bytes.fetch_add(page.len() as u64, Relaxed);
            after = next_cursor(page).map(|cursor| format!("&after={cursor}")).unwrap_or_default();
        }
        Ok(())
    }
}

fn next_cursor(page: &[u8]) -> Option<&str> {
    const FIELD: &[u8] = br#"],"next":"#;
    let value = &page[memmem::rfind(page, FIELD)? + FIELD.len()..];
    str::from_utf8(value.strip_prefix(b"\"")?.strip_suffix(b"\"}")?).ok()
}

/// The hot row, with so many followers of its events.
pub fn followers(trial: &Trial, followers: u64) -> Result<Sample> {
    let api = &trial.running.hotrow()?.api;
    let items = trial.create(ItemSet::hot("hot", AMPLE_STOCK))?;
    let orders = trial.orders(&items);
    let mut generator = trial.connect()?;
    let readers = Readers::of(api, format!("/v1/items/{}/events?limit=1000&wait=1", items.id(0)));
    let (sample, all) = readers.read_during(trial.scaled(followers), || {
        // As long as the trial, so that every follower has had a full page and has its buffers.
        let mut all = trial.run("warming up", &mut generator, &orders, trial.pace())?;
        let bytes = readers.bytes.load(Relaxed);
        let reads = api.statement_count("ledger")?;
        let measured = trial.run("measuring", &mut generator, &orders, trial.pace())?;
        let mut sample = Sample::of(&measured);
        sample.set(Figure::FeedMbPerSecond, (readers.bytes.load(Relaxed) - bytes) as f64 / 1e6 / sample.seconds);
        sample.set(Figure::LedgerReadsPerSecond, (api.statement_count("ledger")? - reads) / sample.seconds);
        all.merge(measured);
        Ok((sample, all))
    })?;
    trial.reconcile(sample, &items, all)
}

/// The sample is of the other items in the large item's store, while clients search it for a status that no
/// order has. The item is audited afterwards.
pub fn large_item(trial: &Trial) -> Result<Sample> {
    let hotrow = trial.running.hotrow()?;
    let large = trial.create(ItemSet::hot("large", AMPLE_STOCK))?;
    let filled = trial.fill(&large, trial.scaled(LARGE_ITEM_ORDERS))?;
    let others = trial.create(ItemSet { count: OTHER_ITEMS, ..ItemSet::hot("other", AMPLE_STOCK) })?;
    let readers = Readers::of(&hotrow.api, format!("/v1/items/{}/orders?status=refunded", large.id(0)));
    let pace = trial.pace().at(Some(OTHER_ITEMS_RATE));
    let sell = || trial.run("measuring", &mut trial.connect()?, &trial.orders(&others), pace);
    let sold = readers.read_during(LISTING_CLIENTS, sell)?;

    let mut sample = Sample::of(&sold);
    sample.set(Figure::FailedRequests, sold.outcomes.error_count() as f64);
    super::audit::measure(hotrow, filled.outcomes.accepted + sold.outcomes.accepted, &mut sample)?;
    trial.reconcile(sample, &large, filled)
}
