//! Long workloads that show whether hotrow's memory grows with time or with the catalogue.

use std::time::Duration;

use anyhow::Result;

use super::Trial;
use crate::items::{AMPLE_STOCK, ItemSet};
use crate::load::LoadPace;
use crate::load::tally::LoadTally;
use crate::load::traffic::{OrderRequests, Popularity};
use crate::sample::{Figure, Sample};

const SOAK_MILLIS: u64 = 600_000;
const DISTINCT_ITEMS: u64 = 1_000_000;
const SLICES: u64 = 10;

pub fn soak(trial: &Trial) -> Result<Sample> {
    let items = trial.create(ItemSet::hot("hot", AMPLE_STOCK))?;
    let slice = LoadPace::lasting(Duration::from_millis(trial.scaled(SOAK_MILLIS) / SLICES));
    watch_memory(trial, &items, &trial.orders(&items), slice)
}

pub fn million_items(trial: &Trial) -> Result<Sample> {
    let count = trial.scaled(DISTINCT_ITEMS);
    let before = trial.running.hotrow()?.memory_mb();
    let items = trial.create(ItemSet::catalogue(count as u32))?;
    let mut orders = trial.orders(&items);
    orders.popularity = Popularity::Sweep;
    let mut sample = watch_memory(trial, &items, &orders, LoadPace::counting(count / SLICES))?;
    // Creating the items might itself have filled a cache that the orders then left as it was.
    if let Some(megabytes) = before {
        sample.set(Figure::MemoryAtStartMb, megabytes);
    }
    Ok(sample)
}

/// Compares the end of the first slice, when buffers have reached their size, with the end of the last.
fn watch_memory(trial: &Trial, items: &ItemSet, orders: &OrderRequests, slice: LoadPace) -> Result<Sample> {
    let hotrow = trial.running.hotrow()?;
    let mut generator = trial.connect()?;
    let mut all = LoadTally::default();
    let mut readings = Vec::new();
    for _ in 0..SLICES {
        let tally = trial.run("measuring", &mut generator, orders, slice)?;
        readings.push((tally.per_second(), hotrow.memory_mb()));
        all.merge(tally);
    }
    let mut sample = Sample::of(&all);
    if let [(first_rate, first_memory), .., (last_rate, last_memory)] = readings[..] {
        sample.set(Figure::FirstTenthPerSecond, first_rate);
        sample.set(Figure::LastTenthPerSecond, last_rate);
        if let Some(first) = first_memory {
            sample.set(Figure::MemoryAfterFirstTenthMb, first);
        }
        if let Some(last) = last_memory {
            sample.set(Figure::MemoryAtEndMb, last);
        }
    }
    trial.reconcile(sample, items, all)
}
