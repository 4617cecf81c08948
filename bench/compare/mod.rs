//! `hotrow-bench compare`: tries each case several times, in rounds, so that a slow minute of the
//! machine falls on all contenders alike.

mod options;
mod probe;
mod runner;
mod servers;

use anyhow::Result;

pub use self::options::CompareOptions;
use self::probe::Probes;
use self::runner::TrialRunner;
use crate::case::Case;
use crate::contenders::hotrow;
use crate::report::{RunResults, targets};
use crate::terminal;

pub fn run(options: &CompareOptions) -> Result<RunResults> {
    let cases = options.cases()?;
    let mut report = RunResults::new(options.threads);
    servers::describe(options, &mut report)?;
    describe_method(options, &mut report)?;

    let schedule = schedule(options, &cases);
    let mut runner = TrialRunner::new(options)?;
    let mut probes = Probes::new(options);
    let count = schedule.len();
    for (number, case) in (1..).zip(schedule) {
        let mut pool_size = None;
        let sample = probes.prepare(&mut runner, case).and_then(|spec| {
            pool_size = spec.pool_size;
            terminal::show_trial(format!("[{number}/{count}] {case}"));
            runner.try_once(&spec)
        });
        terminal::check_interrupt()?;
        let outcome = match &sample {
            Ok(sample) => sample.headline(),
            Err(_) => "failed".to_owned(),
        };
        terminal::log(&format!("[{number}/{count}] {case}: {outcome}"));
        report.add(case, pool_size, sample);
    }
    report.probes = probes.tried;
    if !options.brief {
        report.targets = targets::check_all(&report, options.database.dialect);
    }
    Ok(report)
}

/// Every other round runs backwards, so that no contender always follows the same one.
fn schedule(options: &CompareOptions, cases: &[Case]) -> Vec<Case> {
    let mut schedule = cases.to_vec();
    let mut round: Vec<Case> = cases.iter().copied().filter(|case| options.is_worth_repeating(case)).collect();
    for _ in 1..options.trials.get() {
        round.reverse();
        schedule.extend(&round);
    }
    schedule
}

fn describe_method(options: &CompareOptions, report: &mut RunResults) -> Result<()> {
    let brief = if options.brief { "; brief, so the figures mean nothing" } else { "" };
    report.note(
        "Trials",
        format!("{:?} after a warm-up, up to {} of each case{brief}", options.duration, options.trials),
    );
    if options.prepare_wal {
        report.note("WAL", "allocated up to min_wal_size, with a checkpoint before each trial");
    }
    if let Some(build) = &options.baseline {
        report.note("Baseline", format!("{} in {}", hotrow::version_of(build)?, build.display()));
    }
    for (setting, value) in [("pool_size", options.hotrow_pool_size), ("queue.width", options.hotrow_width)] {
        if let Some(value) = value {
            report.note(&format!("hotrow's {setting}"), value);
        }
    }
    Ok(())
}
