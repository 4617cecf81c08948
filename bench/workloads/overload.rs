//! Five times the orders that hotrow can store: does it go on storing them, and in how much memory?

use anyhow::Result;

use super::{BULK_CONNECTIONS, Trial};
use crate::items::{AMPLE_STOCK, Items};
use crate::load::Pace;
use crate::load::tally::Tally;
use crate::load::traffic::Batches;
use crate::report::{Figure, Sample};

const TIMES_CAPACITY: f64 = 5.0;
/// Their orders are several times what a lane holds, so the excess reaches hotrow and is refused there.
const CONNECTIONS: usize = 128;

/// In bulk, because a generator on the same machine cannot send five times as many single orders as are stored.
pub fn run(trial: &Trial) -> Result<Sample> {
    let (items, hotrow) = (trial.create(Items::hot("hot", AMPLE_STOCK))?, trial.shop.hotrow()?);
    let batches = Batches(trial.orders(&items));
    let (peak, mut all) = trial.measure(&mut trial.connect_only(BULK_CONNECTIONS.get())?, &batches, trial.pace())?;

    let mut generator = trial.connect_only(CONNECTIONS)?;
    let offered = TIMES_CAPACITY * peak.per_second;
    let half = Pace::lasting(trial.plan.duration).at(Some((offered / Batches::SIZE as f64).max(1.0)));
    let (mut flood, mut memory) = (Tally::default(), vec![]);
    for _ in 0..2 {
        flood.merge(trial.run("overloading", &mut generator, &batches, half)?);
        memory.extend(hotrow.memory_mb());
    }

    let mut sample = Sample::of(&flood);
    let shed = flood.outcomes.errors.get("overloaded").copied().unwrap_or(0);
    sample.set(Figure::PeakPerSecond, peak.per_second);
    sample.set(Figure::OfferedPerSecond, offered);
    sample.set(Figure::ShedPerSecond, shed as f64 / flood.elapsed.as_secs_f64());
    if let [half_way, at_end] = memory[..] {
        sample.set(Figure::MemoryHalfWayMb, half_way);
        sample.set(Figure::MemoryAtEndMb, at_end);
    }
    all.merge(flood);
    trial.reconcile(sample, &items, all)
}
