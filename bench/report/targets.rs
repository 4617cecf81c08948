//! The project's speed targets, each a figure or a ratio of two within one run.

use serde::Serialize;

use super::RunResults;
use crate::case::Workload::{self, *};
use crate::case::{Case, Contender};
use crate::database::SqlDialect;
use crate::peers::Peer::{self, Conditional, RedisLua, RedisStream, SkipLocked};
use crate::sample::Figure::{
    AllBackSeconds, Commits, FailedRequests, IdleCopyPerSecond, MemoryAfterFirstTenthMb, MemoryAtEndMb,
    MemoryHalfWayMb, MigratorPeakMb, PauseMs, PeakPerSecond, ReadsPerSecond,
};
use crate::sample::{Figure, Sample};

use self::Bound::{AtLeast, AtMost};
use self::Metric::{MedianLatency, P99, PeakMemory, Rate};

/// How much memory may grow and still count as flat.
const FLAT: Bound = AtMost(1.1);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Clone, Copy)]
enum Metric {
    Rate,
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
    CaseMetric { metric: Metric::Figure(figure), ..rate(workload) }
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
            MedianLatency => Some(sample.latency.p50_ms),
            P99 => Some(sample.latency.p99_ms),
            PeakMemory => sample.peak_memory_mb,
            Metric::Figure(figure) => sample.figures.get(&figure).copied(),
        })
    }
}

struct SpeedTarget {
    name: &'static str,
    reading: CaseMetric,
    divisor: Option<CaseMetric>,
    bound: Bound,
}

const fn absolute(name: &'static str, reading: CaseMetric, bound: Bound) -> SpeedTarget {
    SpeedTarget { name, reading, divisor: None, bound }
}

const fn ratio(name: &'static str, reading: CaseMetric, divisor: CaseMetric, bound: Bound) -> SpeedTarget {
    SpeedTarget { name, reading, divisor: Some(divisor), bound }
}

const fn against(name: &'static str, reading: CaseMetric, peer: Peer, bound: Bound) -> SpeedTarget {
    ratio(name, reading, CaseMetric { contender: Contender::Peer(peer), ..reading }, bound)
}

const fn growth(name: &'static str, workload: Workload) -> SpeedTarget {
    ratio(name, figure(workload, MemoryAtEndMb), figure(workload, MemoryAfterFirstTenthMb), FLAT)
}

const ON_MYSQL: &[SpeedTarget] =
    &[against("Hot row / conditional statement", rate(HotRow), Conditional, AtLeast(18.0))];

const ON_POSTGRES: &[SpeedTarget] = &[
    against("Hot row / Redis Lua with a writer into SQL", rate(HotRow), RedisStream, AtLeast(2.0)),
    against("Hot row / Redis Lua alone", rate(HotRow), RedisLua, AtLeast(1.25)),
    against("Hot row / conditional statement", rate(HotRow), Conditional, AtLeast(15.0)),
    against("Hot row / SKIP LOCKED", rate(HotRow), SkipLocked, AtLeast(6.0)),
    ratio("4,096 connections / hot row", point(4096, Rate), rate(HotRow), AtLeast(0.8)),
    ratio("2,000,000 orders stored / hot row", rate(Aged), rate(HotRow), AtLeast(0.8)),
    ratio("20% repeat clicks / hot row", rate(RepeatClicks), rate(HotRow), AtLeast(0.7)),
    ratio("4 instances / hot row", rate(FourInstances), rate(HotRow), AtLeast(0.7)),
    ratio("Bulk / hot row", rate(Bulk), rate(HotRow), AtLeast(1.5)),
    against("Median latency on one connection / conditional", point(1, MedianLatency), Conditional, AtMost(1.3)),
    ratio("Sold out / healthz", rate(SoldOut), rate(Healthz), AtLeast(0.85)),
    absolute("Sold out: commits", figure(SoldOut, Commits), AtMost(0.0)),
    ratio("Public view / healthz", rate(PublicView), rate(Healthz), AtLeast(0.85)),
    absolute("Public view: database reads a second", figure(PublicView, ReadsPerSecond), AtMost(2.0)),
    against("Zipf / conditional statement", rate(Zipf), Conditional, AtLeast(2.0)),
    against("Uniform / conditional statement", rate(Uniform), Conditional, AtLeast(2.0)),
    against("Normal items' p99 / conditional", CaseMetric { metric: P99, ..rate(Isolation) }, Conditional, AtMost(0.1)),
    ratio("Buyer tokens / API key", rate(Tokens), rate(Holds), AtLeast(0.7)),
    ratio("Confirms / holds", rate(Confirms), rate(Holds), AtLeast(0.5)),
    absolute("100,000 holds: seconds until all are back", figure(Expiry, AllBackSeconds), AtMost(10.0)),
    absolute("Move of 10,000 orders: pause, ms", figure(MoveSmall, PauseMs), AtMost(50.0)),
    absolute("Move of 1,000,000: pause, ms", figure(MoveLarge, PauseMs), AtMost(50.0)),
    absolute("Move of 1,000,000: failed requests", figure(MoveLarge, FailedRequests), AtMost(0.0)),
    absolute("Move of 1,000,000: idle copy, orders/s", figure(MoveLarge, IdleCopyPerSecond), AtLeast(30_000.0)),
    absolute("Move of 1,000,000: migrator's memory, MB", figure(MoveLarge, MigratorPeakMb), AtMost(100.0)),
    absolute("Memory at 4,096 connections, MB", point(4096, PeakMemory), AtMost(150.0)),
    ratio("Stored at five times capacity / peak", rate(Overload), figure(Overload, PeakPerSecond), AtLeast(0.8)),
    ratio("Memory after overload / half way", figure(Overload, MemoryAtEndMb), figure(Overload, MemoryHalfWayMb), FLAT),
    growth("Memory after ten minutes / after one", Soak),
    growth("Memory after 1,000,000 items / after 100,000", MillionItems),
];

#[derive(Serialize)]
pub struct TargetCheck {
    pub name: &'static str,
    pub is_ratio: bool,
    pub measured: f64,
    pub target: Bound,
    pub met: bool,
}

/// Leaves out the targets whose cases did not run.
pub fn check_all(report: &RunResults, dialect: SqlDialect) -> Vec<TargetCheck> {
    let check_one = |target: &SpeedTarget| {
        let divisor = match target.divisor {
            Some(divisor) => divisor.take(report)?,
            None => 1.0,
        };
        let measured = target.reading.take(report)? / divisor;
        let met = match target.bound {
            AtLeast(least) => measured >= least,
            AtMost(most) => measured <= most,
        };
        Some(TargetCheck { name: target.name, is_ratio: target.divisor.is_some(), measured, target: target.bound, met })
    };
    let targets = if dialect == SqlDialect::Postgres { ON_POSTGRES } else { ON_MYSQL };
    targets.iter().filter_map(check_one).collect()
}

pub fn uses(case: &Case) -> bool {
    ON_POSTGRES.iter().flat_map(|target| target.divisor.iter().chain([&target.reading])).any(|each| each.is_of(case))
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
            check_all(report, dialect).iter().map(|check| (check.measured, check.met)).collect()
        };
        add(&mut report, Contender::Hotrow, &[90_000.0, 32_000.0, 1.0]);
        assert_eq!(verdicts(&report, SqlDialect::Postgres), []);
        add(&mut report, Contender::Peer(Conditional), &[1000.0, 3000.0]);
        assert_eq!(verdicts(&report, SqlDialect::Postgres), [(16.0, true)]);
        assert_eq!(verdicts(&report, SqlDialect::MySql), [(16.0, false)]);
        report.add(report.results[0].case, None, Err(anyhow::anyhow!("lost an order")));
        assert_eq!(verdicts(&report, SqlDialect::Postgres), []);
    }
}
