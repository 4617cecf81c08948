//! What heavy load on one item costs the buyers of other items.

use anyhow::Result;

use super::Trial;
use crate::items::{AMPLE_STOCK, ItemSet};
use crate::load::{self, LoadPace};
use crate::sample::{Figure, Sample};
use crate::terminal;

const NORMAL_ITEMS: u32 = 200;
const NORMAL_RATE: f64 = 200.0;
/// So many that a normal order never waits for a connection of the generator's.
const NORMAL_CONNECTIONS: usize = 256;

/// Two open loops at once. The sample is of the normal items' loop.
pub fn run(trial: &Trial) -> Result<Sample> {
    let hot = trial.create(ItemSet::hot("hot", AMPLE_STOCK))?;
    let normal = trial.create(ItemSet::catalogue(NORMAL_ITEMS))?;
    let hot_orders = trial.orders(&hot);
    let normal_orders = trial.orders(&normal);
    let mut hot_generator = trial.connect()?;
    let mut normal_generator = trial.connect_only(NORMAL_CONNECTIONS)?;
    let mut both = |step, pace: LoadPace| {
        terminal::show_step(step);
        std::thread::scope(|scope| {
            let hot_tally = scope.spawn(|| hot_generator.run(&hot_orders, pace));
            let normal_tally = normal_generator.run(&normal_orders, pace.at(Some(NORMAL_RATE)));
            anyhow::Ok((load::join(hot_tally)?, normal_tally?))
        })
    };
    let (mut all_hot, mut all_normal) = both("warming up", trial.warm_up_pace())?;
    let (hot_tally, normal_tally) = both("measuring", trial.pace())?;
    trial.running.drain()?;

    let mut sample = Sample::of(&normal_tally);
    sample.set(Figure::StormServedPerSecond, hot_tally.per_second());
    all_hot.merge(hot_tally);
    all_normal.merge(normal_tally);
    let sample = trial.reconcile(sample, &hot, all_hot)?;
    trial.reconcile(sample, &normal, all_normal)
}
