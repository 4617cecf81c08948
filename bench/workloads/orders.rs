//! Workloads that only place orders.

use anyhow::Result;

use super::Trial;
use crate::case::Contender;
use crate::items::{AMPLE_STOCK, ItemSet};
use crate::load;
use crate::load::traffic::{Batches, Popularity};
use crate::peers::Peer;
use crate::sample::Sample;

pub const REPEAT_SHARE: f64 = 0.2;
/// Each of these is likely to reach another instance than its first click did.
pub const CROSS_INSTANCE_REPEAT_SHARE: f64 = 0.02;
const SALE_STOCK: u64 = 1000;
const CATALOGUE_ITEMS: u64 = 10_000;
const ZIPF_EXPONENT: f64 = 1.0;

/// Well above what the `SKIP LOCKED` peer sells in a second on one core.
const UNIT_ROWS_PER_CORE_SECOND: f64 = 20_000.0;

fn ample_item(trial: &Trial) -> Result<ItemSet> {
    let stock = if trial.spec.case.contender == Contender::Peer(Peer::SkipLocked) {
        let sold_in_time = UNIT_ROWS_PER_CORE_SECOND * load::core_count() as f64 * trial.spec.duration.as_secs_f64();
        sold_in_time as u64 + 2 * trial.spec.case.connections as u64
    } else {
        AMPLE_STOCK
    };
    trial.create(ItemSet::hot("hot", stock))
}

pub fn hot_row(trial: &Trial, repeat_share: f64) -> Result<Sample> {
    let items = ample_item(trial)?;
    let mut orders = trial.orders(&items);
    orders.repeat_share = repeat_share;
    trial.sell(&items, &orders)
}

pub fn sizes(trial: &Trial, count: u32) -> Result<Sample> {
    let items = trial.create(ItemSet::hot("hot", AMPLE_STOCK).with_sizes(count))?;
    trial.sell(&items, &trial.orders(&items))
}

pub fn bulk(trial: &Trial) -> Result<Sample> {
    let items = ample_item(trial)?;
    trial.sell(&items, &Batches(trial.orders(&items)))
}

/// Warms up on another item, so that the measurement sees the sale from its first unit.
pub fn sale(trial: &Trial) -> Result<Sample> {
    let stock = trial.scaled(SALE_STOCK);
    let warm_up = trial.create(ItemSet::hot("warm-up", stock))?;
    let items = trial.create(ItemSet::hot("sale", stock))?;
    let mut generator = trial.connect()?;
    trial.run("warming up", &mut generator, &trial.orders(&warm_up), trial.warm_up_pace())?;
    let mut orders = trial.orders(&items);
    orders.repeat_share = REPEAT_SHARE;
    let tally = trial.run("measuring", &mut generator, &orders, trial.pace())?;
    trial.reconcile_scarce(Sample::of(&tally), &items, tally)
}

fn catalogue(trial: &Trial) -> Result<ItemSet> {
    trial.create(ItemSet::catalogue(trial.scaled(CATALOGUE_ITEMS) as u32))
}

pub fn uniform(trial: &Trial) -> Result<Sample> {
    let items = catalogue(trial)?;
    trial.sell(&items, &trial.orders(&items))
}

pub fn zipf(trial: &Trial) -> Result<Sample> {
    let items = catalogue(trial)?;
    let mut orders = trial.orders(&items);
    orders.popularity = Popularity::Zipf(rand_distr::Zipf::new(items.count.into(), ZIPF_EXPONENT)?);
    trial.sell(&items, &orders)
}
