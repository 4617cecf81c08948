//! Five times the orders that hotrow can store: does it go on storing them, and in how much memory?

use anyhow::Result;

use super::{BULK_CONNECTIONS, Trial};
use crate::items::{AMPLE_STOCK, ItemSet};
use crate::load::LoadPace;
use crate::load::tally::LoadTally;
use crate::load::traffic::Batches;
use crate::sample::{Figure, Sample};

const TIMES_CAPACITY: f64 = 5.0;
/// Their orders are several times what a lane holds, so the excess reaches hotrow and is refused there.
const CONNECTIONS: usize = 128;

/// In bulk, because a generator on the same machine cannot send five times as many single orders as are stored.
pub fn run(trial: &Trial) -> Result<Sample> {
    let items = trial.create(ItemSet::hot("hot", AMPLE_STOCK))?;
    let hotrow = trial.running.hotrow()?;
    let batches = Batches(trial.orders(&items));
    let (peak, mut all) = trial.measure(&mut trial.connect_only(BULK_CONNECTIONS.get())?, &batches, trial.pace())?;

    let mut generator = trial.connect_only(CONNECTIONS)?;
    let offered = TIMES_CAPACITY * peak.per_second;
    let requests_per_second = (offered / Batches::SIZE as f64).max(1.0);
    let half = LoadPace::lasting(trial.spec.duration).at(Some(requests_per_second));
    let mut overloaded = LoadTally::default();
    let mut memory = vec![];
    for _ in 0..2 {
        overloaded.merge(trial.run("overloading", &mut generator, &batches, half)?);
        memory.extend(hotrow.memory_mb());
    }

    let mut sample = Sample::of(&overloaded);
    let shed = overloaded.outcomes.errors.get("overloaded").copied().unwrap_or(0);
    sample.set(Figure::PeakPerSecond, peak.per_second);
    sample.set(Figure::OfferedPerSecond, offered);
    sample.set(Figure::ShedPerSecond, shed as f64 / overloaded.elapsed.as_secs_f64());
    if let [half_way, at_end] = memory[..] {
        sample.set(Figure::MemoryHalfWayMb, half_way);
        sample.set(Figure::MemoryAtEndMb, at_end);
    }
    all.merge(overloaded);
    trial.reconcile(sample, &items, all)
}
