//! `hotrow-bench compare`: tries each case several times, in rounds, so that a slow minute of the
//! machine falls on all contenders alike.

mod options;
mod probe;
mod servers;

use std::time::Duration;

use anyhow::{Context, Result};

pub use self::options::Options;
use self::probe::Probes;
use crate::peers::Peer;
use crate::report::{Case, Figure, Report, Sample, targets};
use crate::shop::hotrow::{Hotrow, Setup};
use crate::shop::peer::PeerShop;
use crate::shop::{Contender, Shop};
use crate::terminal;
use crate::workloads::{Trial, Workload};

pub fn run(options: &Options) -> Result<Report> {
    let cases = options.cases()?;
    let mut report = Report::new(options.threads);
    servers::describe(options, &mut report)?;
    describe_method(options, &mut report);

    let rounds = (0..options.repeats.get())
        .flat_map(|round| cases.iter().filter(move |case| round == 0 || is_worth_repeating(case)));
    let (mut probes, count) = (Probes::new(options), rounds.clone().count());
    for (number, &case) in (1..).zip(rounds) {
        let mut pool_size = None;
        let sample = probes.prepare(case).and_then(|plan| {
            pool_size = plan.pool_size;
            terminal::show_trial(format!("[{number}/{count}] {case}"));
            try_once(options, &plan)
        });
        terminal::check_interrupt()?;
        let outcome = sample.as_ref().map_or_else(|_| "failed".to_owned(), Sample::headline);
        terminal::log(&format!("[{number}/{count}] {case}: {outcome}"));
        report.add(case, pool_size, sample);
    }
    report.probes = probes.tried;
    if !options.brief {
        report.targets = targets::judge(&report, options.database.dialect);
    }
    Ok(report)
}

/// The long workloads run once, and so do the points of the curve that only the plots use.
fn is_worth_repeating(case: &Case) -> bool {
    !case.workload.is_long() && (case.workload != Workload::Curve || targets::uses(case))
}

fn describe_method(options: &Options, report: &mut Report) {
    let (duration, repeats) = (options.duration, options.repeats);
    let brief = if options.brief { "; brief, so the figures mean nothing" } else { "" };
    report.note("Trials", format!("{duration:?} after a warm-up, up to {repeats} of each case{brief}"));
    for (setting, value) in [("pool_size", options.hotrow_pool_size), ("queue.width", options.hotrow_width)] {
        if let Some(value) = value {
            report.note(&format!("hotrow's {setting}"), value);
        }
    }
}

/// A case with all that has to be found out before it can be tried.
pub struct Plan {
    pub case: Case,
    pub pool_size: Option<usize>,
    /// Requests a second, for a workload with an open loop.
    pub rate: Option<f64>,
    pub duration: Duration,
}

fn try_once(options: &Options, plan: &Plan) -> Result<Sample> {
    let Case { workload, contender, connections } = plan.case;
    let shop: Box<dyn Shop> = match contender {
        Contender::Hotrow => {
            let setup = Setup {
                instances: workload.instances(),
                pool_size: options.hotrow_pool_size,
                width: options.hotrow_width,
                lift_rate_limits: workload.has_callers_without_a_key(),
            };
            Box::new(Hotrow::start(&options.database, &setup)?)
        }
        Contender::Peer(peer) => {
            let pool_size = plan.pool_size.context("a peer needs a pool size")?;
            Box::new(PeerShop::start(peer, pool_size, &options.database, options.redis.as_deref())?)
        }
    };
    let mut sample = workload.run(&Trial { options, plan, shop: &*shop })?;
    sample.peak_memory_mb = shop.peak_memory_mb();
    sample.figures.extend(plan.rate.map(|rate| (Figure::OfferedPerSecond, rate)));
    if contender == Contender::Peer(Peer::Unguarded) {
        sample.expect_overselling(workload == Workload::HotRow && connections > 1);
    }
    if !sample.faults().is_empty() {
        terminal::log(&format!("{contender}'s log ends:\n{}", shop.log()));
    }
    Ok(sample)
}
