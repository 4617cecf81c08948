//! Workloads on tables that already hold many orders.
//!
//! Loading those takes longer than a trial, so it is done once in a run. Each trial leaves its own orders
//! behind, and so the next one meets larger tables, never smaller ones.

use std::sync::atomic::AtomicBool;

use anyhow::{Result, ensure};

use super::Trial;
use super::reads::measure_with_statements;
use crate::case::HistoryKind;
use crate::items::{AMPLE_STOCK, ItemSet};
use crate::load::LoadPace;
use crate::load::tally::LoadTally;
use crate::load::traffic::UntilRefused;
use crate::sample::{Figure, Sample};
use crate::terminal;

const AGED_ORDERS: u64 = 2_000_000;
const OTHER_ITEMS: u64 = 100;
const ORDERS_PER_OTHER_ITEM: u64 = 10_000;
const REAL_SALE_STOCK: u64 = 300_000;
const REAL_SALE_REPEAT_SHARE: f64 = 0.1;

/// What one contender has stored so far.
#[derive(Default)]
pub struct OrderHistory {
    orders: u64,
    /// The highest id. Every contender's ids ascend with time, so a trial's own orders are those above it.
    last_order: u64,
    sales: u32,
}

impl OrderHistory {
    /// Stores the earlier orders, and checks that they are stored.
    pub fn load(trial: &Trial, kind: HistoryKind) -> Result<Self> {
        let (items, orders) = match kind {
            HistoryKind::SameItem => (aged_item(AMPLE_STOCK), trial.scaled(AGED_ORDERS)),
            HistoryKind::OtherItems => {
                let count = trial.scaled(OTHER_ITEMS);
                // In the store of the item on sale, so that they share its tables.
                let items = ItemSet { count: count as u32, ..ItemSet::hot("earlier", AMPLE_STOCK) };
                (items, count * ORDERS_PER_OTHER_ITEM)
            }
        };
        let items = trial.create(items)?;
        if let Some(peer) = trial.running.peer() {
            terminal::show_step("filling");
            peer.insert_orders(&items, orders / u64::from(items.count))?;
            let stored = trial.running.stored_sales(&items)?.order_ids.unwrap_or_default();
            ensure!(stored.len() as u64 == orders, "{} of {orders} earlier orders are stored", stored.len());
            return Ok(Self { orders, last_order: stored.into_iter().max().unwrap_or(0), sales: 0 });
        }
        let mut history = Self::default();
        let filled = trial.fill(&items, orders)?;
        history.add(&filled);
        let faults = trial.reconcile(Sample::of(&filled), &items, filled)?.faults();
        ensure!(faults.is_empty(), "the earlier orders do not reconcile: {}", faults.join("; "));
        Ok(history)
    }

    fn add(&mut self, tally: &LoadTally) {
        self.orders += tally.outcomes.accepted;
        let highest = tally.acknowledged.iter().map(|each| each.order).max();
        self.last_order = self.last_order.max(highest.unwrap_or(0));
    }

    /// The same items, of which only orders from now on are reconciled.
    fn starting_now(&self, items: ItemSet) -> ItemSet {
        ItemSet { last_earlier_order: self.last_order, ..items }
    }
}

fn aged_item(stock: u64) -> ItemSet {
    ItemSet::hot("aged", stock)
}

pub fn aged(trial: &Trial, history: &mut OrderHistory) -> Result<Sample> {
    let items = history.starting_now(aged_item(AMPLE_STOCK));
    trial.running.hotrow()?.api.restock(&items)?;
    let (mut sample, all) = trial.measure(&mut trial.connect()?, &trial.orders(&items), trial.pace())?;
    sample.set(Figure::EarlierOrders, history.orders as f64);
    history.add(&all);
    trial.reconcile(sample, &items, all)
}

pub fn sold_out_aged(trial: &Trial, history: &mut OrderHistory) -> Result<Sample> {
    // The warm-up buys the one unit.
    let items = history.starting_now(aged_item(1));
    trial.running.hotrow()?.api.restock(&items)?;
    let (mut sample, all) = measure_with_statements(trial, &trial.orders(&items))?;
    sample.set(Figure::EarlierOrders, history.orders as f64);
    history.add(&all);
    trial.reconcile_scarce(sample, &items, all)
}

/// Lasts from the first unit to the first refusal, so that cheap refusals do not add to the rate.
pub fn real_sale(trial: &Trial, history: &mut OrderHistory) -> Result<Sample> {
    history.sales += 1;
    let stock = trial.scaled(REAL_SALE_STOCK);
    let new_item = |name: &str, stock| {
        let item = ItemSet::hot(&format!("{name}{}", history.sales), stock);
        trial.create(history.starting_now(item))
    };
    let warm_up_item = new_item("warm-up", AMPLE_STOCK)?;
    let sale_item = new_item("sale", stock)?;
    let mut generator = trial.connect()?;
    let warm_up = trial.run("warming up", &mut generator, &trial.orders(&warm_up_item), trial.warm_up_pace())?;

    let refused = AtomicBool::new(false);
    let mut traffic = UntilRefused { orders: trial.orders(&sale_item), refused: &refused };
    traffic.orders.repeat_share = REAL_SALE_REPEAT_SHARE;
    // The count ends the sale of a contender that never refuses.
    let pace = LoadPace { stop: Some(&refused), ..LoadPace::counting(2 * stock) };
    let sale = trial.run("measuring", &mut generator, &traffic, pace)?;

    let mut sample = Sample::of(&sale);
    if !sale.outcomes.refused.keys().eq(["sold_out"]) {
        sample.add_fault(format!("the sale should have ended in sold_out alone: {}", sale.outcomes.problems()));
    }
    sample.set(Figure::SellOutSeconds, sale.elapsed.as_secs_f64());
    sample.set(Figure::EarlierOrders, history.orders as f64);
    history.add(&warm_up);
    history.add(&sale);
    let sample = trial.reconcile(sample, &warm_up_item, warm_up)?;
    trial.reconcile_scarce(sample, &sale_item, sale)
}
