//! The project's speed targets, each a figure or a ratio of two within one run.
//!
//! A floor must be met, and a goal is what to aim for beyond it. A ratio with neither is only reported.

use clap::ValueEnum;
use serde::Serialize;

use self::Bound::{AtLeast, AtMost};
use self::Metric::{Cpu, MedianLatency, P99, PeakMemory, Rate};
use super::RunResults;
use crate::case::Workload::{self, *};
use crate::case::{Case, Contender};
use crate::database::SqlDialect;
use crate::peers::Peer::{self, Conditional, RedisLua, RedisStream, Semaphore, SkipLocked, SplitStock};
use crate::sample::Figure::{self, *};
use crate::sample::Sample;

/// How much memory may grow and still count as flat.
const FLAT: Bound = AtMost(1.1);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

impl Bound {
    fn holds_for(self, measured: f64) -> bool {
        match self {
            AtLeast(least) => measured >= least,
            AtMost(most) => measured <= most,
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum TargetSet {
    /// The headline figures
    Main,
    /// Every target, also those of the long workloads
    All,
}

#[derive(Clone, Copy)]
enum Metric {
    Rate,
    Cpu,
    MedianLatency,
    P99,
    PeakMemory,
    Figure(Figure),
}

/// The median of one metric over one case's trials.
#[derive(Clone, Copy)]
struct CaseMetric {
    workload: Workload,
    contender: Contender,
    /// Picks a point of the curve.
    connections: Option<usize>,
    metric: Metric,
}

const fn rate(workload: Workload) -> CaseMetric {
    CaseMetric { workload, contender: Contender::Hotrow, connections: None, metric: Rate }
}

const fn figure(workload: Workload, figure: Figure) -> CaseMetric {
    of(workload, Metric::Figure(figure))
}

const fn ledger_reads(workload: Workload) -> CaseMetric {
    figure(workload, LedgerReadsPerSecond)
}

const fn of(workload: Workload, metric: Metric) -> CaseMetric {
    CaseMetric { metric, ..rate(workload) }
}

const fn point(connections: usize, metric: Metric) -> CaseMetric {
    CaseMetric { connections: Some(connections), metric, ..rate(Curve) }
}

impl CaseMetric {
    fn is_of(&self, case: &Case) -> bool {
        let connections_match = self.connections.is_none_or(|connections| connections == case.connections);
        case.workload == self.workload && case.contender == self.contender && connections_match
    }

    /// Nothing if the case did not run, or failed: a wrong answer has no speed.
    fn take(&self, report: &RunResults) -> Option<f64> {
        let series = report.results.iter().find(|series| self.is_of(&series.case) && series.failures.is_empty())?;
        series.median(|sample: &Sample| match self.metric {
            Rate => Some(sample.per_second),
            Cpu => sample.cpu_micros(),
            MedianLatency => Some(sample.latency.p50_ms),
            P99 => Some(sample.latency.p99_ms),
            PeakMemory => sample.peak_memory_mb,
            Metric::Figure(figure) => sample.figures.get(&figure).copied(),
        })
    }
}

#[derive(Clone, Copy)]
struct SpeedTarget {
    name: &'static str,
    reading: CaseMetric,
    divisor: Option<CaseMetric>,
    floor: Option<Bound>,
    goal: Option<Bound>,
}

impl SpeedTarget {
    const fn floor(self, floor: Bound) -> Self {
        Self { floor: Some(floor), ..self }
    }

    const fn at_least(self, floor: f64, goal: f64) -> Self {
        Self { goal: Some(AtLeast(goal)), ..self.floor(AtLeast(floor)) }
    }

    const fn at_most(self, floor: f64, goal: f64) -> Self {
        Self { goal: Some(AtMost(goal)), ..self.floor(AtMost(floor)) }
    }

    fn needs(&self, case: &Case) -> bool {
        self.reading.is_of(case) || self.divisor.is_some_and(|divisor| divisor.is_of(case))
    }

    fn check(&self, report: &RunResults) -> Option<TargetCheck> {
        let mut measured = self.reading.take(report)?;
        if let Some(divisor) = self.divisor {
            measured /= divisor.take(report)?;
        }
        Some(TargetCheck {
            name: self.name,
            is_ratio: self.divisor.is_some(),
            measured,
            floor: self.floor,
            goal: self.goal,
            floor_met: self.floor.map(|floor| floor.holds_for(measured)),
            goal_met: self.goal.map(|goal| goal.holds_for(measured)),
        })
    }
}

const fn absolute(name: &'static str, reading: CaseMetric) -> SpeedTarget {
    SpeedTarget { name, reading, divisor: None, floor: None, goal: None }
}

const fn ratio(name: &'static str, reading: CaseMetric, divisor: CaseMetric) -> SpeedTarget {
    SpeedTarget { divisor: Some(divisor), ..absolute(name, reading) }
}

const fn against(name: &'static str, reading: CaseMetric, peer: Peer) -> SpeedTarget {
    ratio(name, reading, CaseMetric { contender: Contender::Peer(peer), ..reading })
}

/// The bounds of these assume that the baseline is hotrow 0.1.
const fn against_baseline(name: &'static str, reading: CaseMetric) -> SpeedTarget {
    ratio(name, reading, CaseMetric { contender: Contender::Baseline, ..reading })
}

const fn growth(name: &'static str, workload: Workload) -> SpeedTarget {
    ratio(name, figure(workload, MemoryAtEndMb), figure(workload, MemoryAfterFirstTenthMb)).floor(FLAT)
}

const MAIN_ON_MYSQL: &[SpeedTarget] = &[against_baseline("Hot row / baseline", rate(HotRow)).at_least(1.3, 2.0)];

const FURTHER_ON_MYSQL: &[SpeedTarget] =
    &[against("Hot row / conditional statement", rate(HotRow), Conditional).floor(AtLeast(18.0))];

const MAIN_ON_POSTGRES: &[SpeedTarget] = &[
    against("Hot row / Redis with a writer", rate(HotRow), RedisStream).at_least(1.7, 2.0),
    against("Hot row / Redis alone", rate(HotRow), RedisLua).at_least(1.1, 1.25),
    against("Hot row, CPU per order / Redis with a writer", of(HotRow, Cpu), RedisStream).at_most(0.6, 0.5),
    against("Hot row / conditional statement", rate(HotRow), Conditional).floor(AtLeast(15.0)),
    against("Hot row / SKIP LOCKED", rate(HotRow), SkipLocked).floor(AtLeast(6.0)),
    against("Hot row / stock split over 16 rows", rate(HotRow), SplitStock),
    against_baseline("Hot row / baseline", rate(HotRow)),
    against_baseline("Bulk / baseline", rate(Bulk)).at_least(1.9, 2.6),
    against("Real sale / Redis with a writer", rate(RealSale), RedisStream).at_least(1.3, 2.0),
    against("Real sale / Redis alone", rate(RealSale), RedisLua),
    ratio("4 instances / hot row", rate(FourInstances), rate(HotRow)).at_least(0.8, 0.9),
    ratio("4 instances with 2% repeat clicks / without", rate(FourInstancesRepeats), rate(FourInstances)),
    ratio("2,000,000 orders stored / hot row", rate(Aged), rate(HotRow)).at_least(0.8, 0.9),
    ratio("Sold out after 2,000,000 buyers / healthz", rate(SoldOutAged), rate(Healthz)).at_least(0.8, 0.9),
    against("Uniform / conditional statement", rate(Uniform), Conditional).at_least(2.3, 3.0),
    against("Median latency on one connection / conditional", point(1, MedianLatency), Conditional).at_most(1.3, 1.1),
    absolute("Memory at 4,096 connections, MB", point(4096, PeakMemory)).floor(AtMost(150.0)),
];

const FURTHER_ON_POSTGRES: &[SpeedTarget] = &[
    ratio("4,096 connections / hot row", point(4096, Rate), rate(HotRow)).floor(AtLeast(0.8)),
    ratio("20% repeat clicks / hot row", rate(RepeatClicks), rate(HotRow)).floor(AtLeast(0.7)),
    ratio("10 sizes / hot row", rate(TenSizes), rate(HotRow)).floor(AtLeast(0.85)),
    ratio("200 sizes / hot row", rate(ManySizes), rate(HotRow)).floor(AtLeast(0.7)),
    ratio("Bulk / hot row", rate(Bulk), rate(HotRow)).floor(AtLeast(1.5)),
    ratio("Sold out / healthz", rate(SoldOut), rate(Healthz)).floor(AtLeast(0.85)),
    absolute("Sold out: commits", figure(SoldOut, Commits)).floor(AtMost(0.0)),
    ratio("Public view / healthz", rate(PublicView), rate(Healthz)).floor(AtLeast(0.85)),
    absolute("Public view: database reads a second", figure(PublicView, ReadsPerSecond)).floor(AtMost(2.0)),
    against("Zipf / conditional statement", rate(Zipf), Conditional).floor(AtLeast(2.0)),
    against("Normal items' p99 / conditional", of(Isolation, P99), Conditional).floor(AtMost(0.1)),
    against("Normal items' p99 / semaphore", of(Isolation, P99), Semaphore),
    ratio("Buyer tokens / API key", rate(Tokens), rate(Holds)).floor(AtLeast(0.7)),
    ratio("Confirms / holds", rate(Confirms), rate(Holds)).floor(AtLeast(0.5)),
    absolute("100,000 holds: seconds until all are back", figure(Expiry, AllBackSeconds)).floor(AtMost(10.0)),
    absolute("Storm of holds: longest lag, s", figure(ExpiryStorm, ExpiryLagSeconds)).floor(AtMost(2.0)),
    absolute("Storm of holds: a quiet item's lag, s", figure(ExpiryStorm, QuietExpiryLagSeconds)).floor(AtMost(2.0)),
    absolute("Storm of holds in a move: lag, s", figure(ExpiryInMove, ExpiryLagSeconds)).floor(AtMost(2.0)),
    ratio("20 followers / hot row", rate(Followers), rate(HotRow)).floor(AtLeast(0.8)),
    ratio("2,000 followers / hot row", rate(ManyFollowers), rate(HotRow)).floor(AtLeast(0.5)),
    ratio("Ledger reads: 2,000 followers / 20", ledger_reads(ManyFollowers), ledger_reads(Followers))
        .floor(AtMost(1.0)),
    absolute("Filtering 3,000,000 orders: other items' p99, ms", of(LargeItem, P99)).floor(AtMost(100.0)),
    absolute("Audit of 3,000,000 orders, s", figure(LargeItem, AuditSeconds)).floor(AtMost(30.0)),
    absolute("Audit of 3,000,000 orders, MB", figure(LargeItem, AuditPeakMb)).floor(AtMost(100.0)),
    absolute("Audit of 1,000,000 items, s", figure(LargeCatalogue, AuditSeconds)).floor(AtMost(30.0)),
    absolute("Audit of 1,000,000 items, MB", figure(LargeCatalogue, AuditPeakMb)).floor(AtMost(100.0)),
    absolute("Move of 10,000 orders: pause, ms", figure(MoveSmall, PauseMs)).floor(AtMost(50.0)),
    absolute("Move of 1,000,000: pause, ms", figure(MoveLarge, PauseMs)).floor(AtMost(50.0)),
    absolute("Move of 1,000,000: failed requests", figure(MoveLarge, FailedRequests)).floor(AtMost(0.0)),
    absolute("Move of 1,000,000: idle copy, orders/s", figure(MoveLarge, IdleCopyPerSecond)).floor(AtLeast(30_000.0)),
    absolute("Move of 1,000,000: migrator's memory, MB", figure(MoveLarge, MigratorPeakMb)).floor(AtMost(100.0)),
    ratio("Stored at five times capacity / peak", rate(Overload), figure(Overload, PeakPerSecond)).floor(AtLeast(0.8)),
    ratio("Memory after overload / half way", figure(Overload, MemoryAtEndMb), figure(Overload, MemoryHalfWayMb))
        .floor(FLAT),
    growth("Memory after ten minutes / after one", Soak),
    growth("Memory after 1,000,000 items / after 100,000", MillionItems),
];

#[derive(Serialize)]
pub struct TargetCheck {
    pub name: &'static str,
    pub is_ratio: bool,
    pub measured: f64,
    pub floor: Option<Bound>,
    pub goal: Option<Bound>,
    pub floor_met: Option<bool>,
    pub goal_met: Option<bool>,
}

fn targets(set: TargetSet, dialect: SqlDialect) -> Vec<SpeedTarget> {
    match (set, dialect) {
        (TargetSet::Main, SqlDialect::Postgres) => MAIN_ON_POSTGRES.to_vec(),
        (TargetSet::Main, SqlDialect::MySql) => MAIN_ON_MYSQL.to_vec(),
        (TargetSet::All, SqlDialect::Postgres) => [MAIN_ON_POSTGRES, FURTHER_ON_POSTGRES].concat(),
        (TargetSet::All, SqlDialect::MySql) => [MAIN_ON_MYSQL, FURTHER_ON_MYSQL].concat(),
    }
}

/// Leaves out the targets whose cases did not run.
pub fn check_all(report: &RunResults, dialect: SqlDialect) -> Vec<TargetCheck> {
    targets(TargetSet::All, dialect).iter().filter_map(|target| target.check(report)).collect()
}

pub fn needs(set: TargetSet, dialect: SqlDialect, case: &Case) -> bool {
    targets(set, dialect).iter().any(|target| target.needs(case))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(report: &mut RunResults, contender: Contender, rates: &[f64]) {
        for &per_second in rates {
            let mut sample = Sample::default();
            sample.per_second = per_second;
            report.add(Case { workload: HotRow, contender, connections: 512 }, None, Ok(sample));
        }
    }

    #[test]
    fn a_ratio_is_of_medians_and_needs_both_sides_to_have_passed() {
        let mut report = RunResults::new(std::num::NonZeroUsize::MIN);
        let verdicts = |report: &RunResults, dialect| -> Vec<_> {
            check_all(report, dialect).iter().map(|check| (check.measured, check.floor_met == Some(true))).collect()
        };
        add(&mut report, Contender::Hotrow, &[90_000.0, 32_000.0, 1.0]);
        assert_eq!(verdicts(&report, SqlDialect::Postgres), []);
        add(&mut report, Contender::Peer(Conditional), &[1000.0, 3000.0]);
        assert_eq!(verdicts(&report, SqlDialect::Postgres), [(16.0, true)]);
        assert_eq!(verdicts(&report, SqlDialect::MySql), [(16.0, false)]);
        report.add(report.results[0].case, None, Err(anyhow::anyhow!("lost an order")));
        assert_eq!(verdicts(&report, SqlDialect::Postgres), []);
    }

    #[test]
    fn a_floor_and_a_goal_are_checked_apart() {
        for (rate, floor_met, goal_met) in [(129.0, false, false), (130.0, true, false), (200.0, true, true)] {
            let mut report = RunResults::new(std::num::NonZeroUsize::MIN);
            add(&mut report, Contender::Hotrow, &[rate]);
            add(&mut report, Contender::Baseline, &[100.0]);
            let checks = check_all(&report, SqlDialect::MySql);
            assert_eq!(checks[0].floor_met, Some(floor_met));
            assert_eq!(checks[0].goal_met, Some(goal_met));
        }
    }
}
