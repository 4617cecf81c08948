//! Workloads whose requests should write nothing, and cost the database little.

use anyhow::Result;

use super::Trial;
use crate::items::ItemSet;
use crate::load::tally::LoadTally;
use crate::load::traffic::{PathReads, RequestSource};
use crate::sample::{Figure, Sample};

pub fn healthz(trial: &Trial) -> Result<Sample> {
    Ok(trial.measure(&mut trial.connect()?, &PathReads("/healthz".into()), trial.pace())?.0)
}

pub fn sold_out(trial: &Trial) -> Result<Sample> {
    // The warm-up buys the one unit.
    let items = trial.create(ItemSet::hot("gone", 1))?;
    let (sample, all) = measure_with_statements(trial, &trial.orders(&items))?;
    trial.reconcile_scarce(sample, &items, all)
}

pub fn public_view(trial: &Trial) -> Result<Sample> {
    let items = trial.create(super::holds::public_item())?;
    Ok(measure_with_statements(trial, &PathReads(format!("/v1/sales/{}", items.id(0))))?.0)
}

/// As [`Trial::measure`], and counts the statements that hotrow sends meanwhile.
pub fn measure_with_statements(trial: &Trial, traffic: &dyn RequestSource) -> Result<(Sample, LoadTally)> {
    let api = &trial.running.hotrow()?.api;
    let mut generator = trial.connect()?;
    let mut all = trial.run("warming up", &mut generator, traffic, trial.warm_up_pace())?;
    let reads = api.statement_count("read")?;
    let commits = api.statement_count("commit")?;
    let measured = trial.run("measuring", &mut generator, traffic, trial.pace())?;
    let mut sample = Sample::of(&measured);
    sample.set(Figure::ReadsPerSecond, (api.statement_count("read")? - reads) / measured.elapsed.as_secs_f64());
    sample.set(Figure::Commits, api.statement_count("commit")? - commits);
    all.merge(measured);
    Ok((sample, all))
}
