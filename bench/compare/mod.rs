//! `hotrow-bench compare`: tries each case several times, in rounds, so that a slow minute of the
//! machine falls on all contenders alike.

mod options;
mod probe;
mod servers;

use anyhow::{Context, Result};

pub use self::options::CompareOptions;
use self::probe::Probes;
use crate::case::{Case, Contender, Workload};
use crate::contenders::RunningContender;
use crate::contenders::hotrow::{Hotrow, HotrowSetup};
use crate::contenders::peer::RunningPeer;
use crate::peers::Peer;
use crate::report::{RunResults, targets};
use crate::sample::{Figure, Sample};
use crate::terminal;
use crate::workloads::{self, Trial, TrialSpec};

pub fn run(options: &CompareOptions) -> Result<RunResults> {
    let cases = options.cases()?;
    let mut report = RunResults::new(options.threads);
    servers::describe(options, &mut report)?;
    describe_method(options, &mut report);

    let mut schedule = cases.clone();
    for _ in 1..options.repeats.get() {
        schedule.extend(cases.iter().filter(|case| is_worth_repeating(case)));
    }
    let mut probes = Probes::new(options);
    let count = schedule.len();
    for (number, case) in (1..).zip(schedule) {
        let mut pool_size = None;
        let sample = probes.prepare(case).and_then(|spec| {
            pool_size = spec.pool_size;
            terminal::show_trial(format!("[{number}/{count}] {case}"));
            try_once(options, &spec)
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

/// The long workloads run once, and so do the points of the curve that only the plots use.
fn is_worth_repeating(case: &Case) -> bool {
    let is_only_plotted = case.workload == Workload::Curve && !targets::uses(case);
    !case.workload.is_long() && !is_only_plotted
}

fn describe_method(options: &CompareOptions, report: &mut RunResults) {
    let duration = options.duration;
    let repeats = options.repeats;
    let brief = if options.brief { "; brief, so the figures mean nothing" } else { "" };
    report.note("Trials", format!("{duration:?} after a warm-up, up to {repeats} of each case{brief}"));
    for (setting, value) in [("pool_size", options.hotrow_pool_size), ("queue.width", options.hotrow_width)] {
        if let Some(value) = value {
            report.note(&format!("hotrow's {setting}"), value);
        }
    }
}

fn try_once(options: &CompareOptions, spec: &TrialSpec) -> Result<Sample> {
    let Case { workload, contender, connections } = spec.case;
    let running: Box<dyn RunningContender> = match contender {
        Contender::Hotrow => {
            let setup = HotrowSetup {
                instances: workload.instances(),
                pool_size: options.hotrow_pool_size,
                width: options.hotrow_width,
                lift_rate_limits: workload.has_callers_without_a_key(),
            };
            Box::new(Hotrow::start(&options.database, &setup)?)
        }
        Contender::Peer(peer) => {
            let pool_size = spec.pool_size.context("a peer needs a pool size")?;
            Box::new(RunningPeer::start(peer, pool_size, &options.database, options.redis.as_deref())?)
        }
    };
    let mut sample = workloads::run(&Trial { spec, running: &*running })?;
    sample.peak_memory_mb = running.peak_memory_mb();
    if let Some(rate) = spec.rate {
        sample.set(Figure::OfferedPerSecond, rate);
    }
    if contender == Contender::Peer(Peer::Unguarded) {
        sample.expect_overselling(workload == Workload::HotRow && connections > 1);
    }
    if !sample.faults().is_empty() {
        terminal::log(&format!("{contender}'s log ends:\n{}", running.log()));
    }
    Ok(sample)
}
