//! Workloads about what a storm costs: the database, or the buyers of other items.

use anyhow::Result;

use super::Trial;
use crate::items::{AMPLE_STOCK, Items};
use crate::load::tally::Tally;
use crate::load::traffic::{Reads, Traffic};
use crate::load::{self, Pace};
use crate::report::{Figure, Sample};
use crate::terminal;

const NORMAL_ITEMS: u32 = 200;
const NORMAL_RATE: f64 = 200.0;
/// So many that a normal order never waits for a connection of the generator's.
const NORMAL_CONNECTIONS: usize = 256;

pub fn healthz(trial: &Trial) -> Result<Sample> {
    Ok(trial.measure(&mut trial.connect()?, &Reads("/healthz".into()), trial.pace())?.0)
}

pub fn sold_out(trial: &Trial) -> Result<Sample> {
    // The warm-up buys the one unit.
    let items = trial.create(Items::hot("gone", 1))?;
    let (sample, all) = measure_with_statements(trial, &trial.orders(&items))?;
    trial.reconcile_scarce(sample, &items, all)
}

pub fn public_view(trial: &Trial) -> Result<Sample> {
    let items = trial.create(super::holds::public_item())?;
    Ok(measure_with_statements(trial, &Reads(format!("/v1/sales/{}", items.id(0))))?.0)
}

/// As [`Trial::measure`], and counts the statements that hotrow sends meanwhile.
fn measure_with_statements(trial: &Trial, traffic: &dyn Traffic) -> Result<(Sample, Tally)> {
    let (api, mut generator) = (&trial.shop.hotrow()?.api, trial.connect()?);
    let mut all = trial.run("warming up", &mut generator, traffic, trial.warm_up_pace())?;
    let (reads, commits) = (api.statement_count("read")?, api.statement_count("commit")?);
    let measured = trial.run("measuring", &mut generator, traffic, trial.pace())?;
    let mut sample = Sample::of(&measured);
    sample.set(Figure::ReadsPerSecond, (api.statement_count("read")? - reads) / measured.elapsed.as_secs_f64());
    sample.set(Figure::Commits, api.statement_count("commit")? - commits);
    all.merge(measured);
    Ok((sample, all))
}

/// Two open loops at once. The sample is of the quiet one.
pub fn isolation(trial: &Trial) -> Result<Sample> {
    let hot = trial.create(Items::hot("hot", AMPLE_STOCK))?;
    let normal = trial.create(Items::catalogue(NORMAL_ITEMS))?;
    let (hot_orders, normal_orders) = (trial.orders(&hot), trial.orders(&normal));
    let (mut crowd, mut passers_by) = (trial.connect()?, trial.connect_only(NORMAL_CONNECTIONS)?);
    let mut both = |step, pace: Pace| {
        terminal::show_step(step);
        std::thread::scope(|scope| {
            let storm = scope.spawn(|| crowd.run(&hot_orders, pace));
            let quiet = passers_by.run(&normal_orders, pace.at(Some(NORMAL_RATE)));
            anyhow::Ok((load::join(storm)?, quiet?))
        })
    };
    let (mut all_hot, mut all_normal) = both("warming up", trial.warm_up_pace())?;
    let (storm, quiet) = both("measuring", trial.pace())?;
    trial.shop.settle()?;

    let mut sample = Sample::of(&quiet);
    sample.set(Figure::StormServedPerSecond, storm.per_second());
    all_hot.merge(storm);
    all_normal.merge(quiet);
    trial.reconcile(trial.reconcile(sample, &hot, all_hot)?, &normal, all_normal)
}
