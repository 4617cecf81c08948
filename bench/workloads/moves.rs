//! Moves an item between stores with the real migrator.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;

use super::Trial;
use crate::items::{AMPLE_STOCK, ItemSet};
use crate::load::{self, LoadPace};
use crate::sample::{Figure, Sample};
use crate::terminal;

/// To the hot store while idle, for the copy rate; then back under an open loop, whose slowest
/// request is the pause as a buyer meets it.
pub fn there_and_back(trial: &Trial, orders: u64) -> Result<Sample> {
    let hotrow = trial.running.hotrow()?;
    let items = trial.create(ItemSet::one("moving", AMPLE_STOCK))?;
    let mut all = trial.fill(&items, trial.scaled(orders))?;
    terminal::show_step("moving while idle");
    let idle = hotrow.move_item(&items.id(0), "hot")?;

    let traffic = trial.orders(&items);
    let mut generator = trial.connect()?;
    let stop = AtomicBool::new(false);
    all.merge(trial.run("warming up", &mut generator, &traffic, trial.warm_up_pace())?);
    terminal::show_step("moving under load");
    let pace = LoadPace { duration: LoadPace::DURATION_MAX, stop: Some(&stop), ..trial.pace() };
    let (loaded, during) = std::thread::scope(|scope| {
        let buyers = scope.spawn(|| generator.run(&traffic, pace));
        let moved = hotrow.move_item(&items.id(0), "normal");
        // The first orders in the new store are part of the move.
        std::thread::sleep(trial.warm_up_pace().duration);
        stop.store(true, Relaxed);
        anyhow::Ok((moved?, load::join(buyers)?))
    })?;

    let mut sample = Sample::of(&during);
    let failed = during.outcomes.error_count();
    if failed > 0 {
        sample.add_fault(format!("requests failed during the move: {}", during.outcomes.problems()));
    }
    sample.set(Figure::FailedRequests, failed as f64);
    sample.set(Figure::PauseMs, loaded.pause_ms);
    sample.set(Figure::IdleCopyPerSecond, idle.orders as f64 / idle.copy_seconds);
    if let Some(peak) = [idle.peak_memory_mb, loaded.peak_memory_mb].into_iter().flatten().reduce(f64::max) {
        sample.set(Figure::MigratorPeakMb, peak);
    }
    all.merge(during);
    trial.reconcile(sample, &items, all)
}
