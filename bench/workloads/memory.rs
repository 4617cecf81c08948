//! Long workloads that show whether hotrow's memory grows with time or with the catalogue.

use std::time::Duration;

use anyhow::Result;

use super::Trial;
use crate::items::{AMPLE_STOCK, Items};
use crate::load::Pace;
use crate::load::tally::Tally;
use crate::load::traffic::{Orders, Popularity};
use crate::report::{Figure, Sample};

const SOAK_MILLIS: u64 = 600_000;
const DISTINCT_ITEMS: u64 = 1_000_000;
const SLICES: u64 = 10;

pub fn soak(trial: &Trial) -> Result<Sample> {
    let items = trial.create(Items::hot("hot", AMPLE_STOCK))?;
    let slice = Pace::lasting(Duration::from_millis(trial.options.scaled(SOAK_MILLIS) / SLICES));
    watch_memory(trial, &items, &trial.orders(&items), slice)
}

pub fn million_items(trial: &Trial) -> Result<Sample> {
    let count = trial.options.scaled(DISTINCT_ITEMS);
    let before = trial.shop.hotrow()?.memory_mb();
    let items = trial.create(Items::catalogue(count as u32))?;
    let mut orders = trial.orders(&items);
    orders.popularity = Popularity::Sweep;
    let mut sample = watch_memory(trial, &items, &orders, Pace::counting(count / SLICES))?;
    // Creating the items might itself have filled a cache that the orders then left as it was.
    before.inspect(|megabytes| sample.set(Figure::MemoryAtStartMb, *megabytes));
    Ok(sample)
}

/// Compares the end of the first slice, when buffers have reached their size, with the end of the last.
fn watch_memory(trial: &Trial, items: &Items, orders: &Orders, slice: Pace) -> Result<Sample> {
    let (hotrow, mut generator) = (trial.shop.hotrow()?, trial.connect()?);
    let (mut all, mut readings) = (Tally::default(), Vec::new());
    for _ in 0..SLICES {
        let tally = trial.run("measuring", &mut generator, orders, slice)?;
        readings.push((tally.per_second(), hotrow.memory_mb()));
        all.merge(tally);
    }
    let mut sample = Sample::of(&all);
    if let [(first_rate, first_memory), .., (last_rate, last_memory)] = readings[..] {
        sample.set(Figure::FirstTenthPerSecond, first_rate);
        sample.set(Figure::LastTenthPerSecond, last_rate);
        if let (Some(first), Some(last)) = (first_memory, last_memory) {
            sample.set(Figure::MemoryAfterFirstTenthMb, first);
            sample.set(Figure::MemoryAtEndMb, last);
        }
    }
    trial.reconcile(sample, items, all)
}
