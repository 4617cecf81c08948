//! What one trial measured, and what it found wrong.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use serde::Serialize;

use crate::items::ItemSet;
use crate::load::tally::{LoadTally, OutcomeCounts, Percentiles, UNSENT};
use crate::reconcile::{Reconciliation, StoredSales};

/// What a sound service may answer under more load than it can take. Any other error fails the trial.
const OVERLOAD_CODES: [&str; 5] = ["overloaded", "unavailable", "outcome_unknown", "rate_limited", UNSENT];

/// A measurement that only some workloads make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    OfferedPerSecond,
    PeakPerSecond,
    ShedPerSecond,
    StormServedPerSecond,
    ReadsPerSecond,
    Commits,
    AllBackSeconds,
    ExpiryLagSeconds,
    QuietExpiryLagSeconds,
    SlowedSale,
    FeedMbPerSecond,
    LedgerReadsPerSecond,
    AuditSeconds,
    AuditPeakMb,
    FailedRequests,
    PauseMs,
    IdleCopyPerSecond,
    MigratorPeakMb,
    FirstTenthPerSecond,
    LastTenthPerSecond,
    MemoryAtStartMb,
    MemoryAfterFirstTenthMb,
    MemoryHalfWayMb,
    MemoryAtEndMb,
    EarlierOrders,
    SellOutSeconds,
    NewWalSegments,
}

impl Figure {
    pub fn label(self) -> &'static str {
        match self {
            Self::OfferedPerSecond => "Load offered, per second",
            Self::PeakPerSecond => "Orders stored before the overload, per second",
            Self::ShedPerSecond => "Orders refused as overloaded, per second",
            Self::StormServedPerSecond => "Hot item's orders served, per second",
            Self::ReadsPerSecond => "Database reads, per second",
            Self::Commits => "Database commits",
            Self::AllBackSeconds => "Seconds until every hold is back",
            Self::ExpiryLagSeconds => "Longest wait of a due hold, s",
            Self::QuietExpiryLagSeconds => "The same on the quiet item, s",
            Self::SlowedSale => "Whether the move slowed the sale",
            Self::FeedMbPerSecond => "Events sent to all followers, MB per second",
            Self::LedgerReadsPerSecond => "Reads of the ledger, per second",
            Self::AuditSeconds => "Audit, s",
            Self::AuditPeakMb => "Audit's peak memory, MB",
            Self::FailedRequests => "Failed requests",
            Self::PauseMs => "Write pause, ms",
            Self::IdleCopyPerSecond => "Orders copied when idle, per second",
            Self::MigratorPeakMb => "Migrator's peak memory, MB",
            Self::FirstTenthPerSecond => "Orders in the first tenth, per second",
            Self::LastTenthPerSecond => "Orders in the last tenth, per second",
            Self::MemoryAtStartMb => "Memory before the items exist, MB",
            Self::MemoryAfterFirstTenthMb => "Memory after the first tenth, MB",
            Self::MemoryHalfWayMb => "Memory half way, MB",
            Self::MemoryAtEndMb => "Memory at the end, MB",
            Self::EarlierOrders => "Orders stored before the trial",
            Self::SellOutSeconds => "Seconds until sold out",
            Self::NewWalSegments => "WAL segments created, in the trials that ran out of them",
        }
    }
}

#[derive(Default, Serialize)]
pub struct Sample {
    pub seconds: f64,
    /// Accepted, replayed and refused requests; in bulk, their orders.
    pub per_second: f64,
    pub latency: Percentiles,
    pub outcomes: OutcomeCounts,
    /// CPU time for each of those, in the contender's own processes.
    pub service_cpu_micros: Option<f64>,
    /// The same in its database server and Redis.
    pub stores_cpu_micros: Option<f64>,
    pub peak_memory_mb: Option<f64>,
    pub figures: BTreeMap<Figure, f64>,
    /// These cover the warm-up too.
    pub reconciliations: Vec<Reconciliation>,
    #[serde(skip)]
    faults: Vec<String>,
    #[serde(skip)]
    may_oversell: bool,
}

impl Sample {
    pub fn of(tally: &LoadTally) -> Self {
        let mut sample = Self {
            seconds: tally.elapsed.as_secs_f64(),
            per_second: tally.per_second(),
            latency: tally.latency(),
            outcomes: tally.outcomes.clone(),
            service_cpu_micros: tally.micros_per_answer(tally.cpu.service),
            stores_cpu_micros: tally.micros_per_answer(tally.cpu.stores),
            ..Self::default()
        };
        if tally.outcomes.decided() == 0 {
            sample.add_fault("no request was served".into());
        }
        sample.check_errors(&tally.outcomes);
        sample
    }

    fn check_errors(&mut self, outcomes: &OutcomeCounts) {
        for code in outcomes.errors.keys().filter(|code| !OVERLOAD_CODES.contains(&code.as_str())) {
            self.add_fault(format!("requests failed with {code}"));
        }
    }

    pub fn cpu_micros(&self) -> Option<f64> {
        Some(self.service_cpu_micros? + self.stores_cpu_micros?)
    }

    pub fn set(&mut self, figure: Figure, value: f64) {
        self.figures.insert(figure, value);
    }

    pub fn add_fault(&mut self, fault: String) {
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    pub fn reconcile(&mut self, items: &ItemSet, all: LoadTally, stored_sales: StoredSales) {
        self.check_errors(&all.outcomes);
        self.reconciliations.push(Reconciliation::new(items, &all.outcomes, all.acknowledged, stored_sales));
    }

    pub fn total(&self, count: impl Fn(&Reconciliation) -> u64) -> u64 {
        self.reconciliations.iter().map(count).sum()
    }

    /// For the peer whose overselling is the point. Where it is `certain`, missing it is the fault.
    pub fn expect_overselling(&mut self, certain: bool) {
        self.may_oversell = true;
        if certain && self.total(|found| found.oversold) == 0 {
            self.add_fault("the reconciliation did not catch this peer overselling".into());
        }
    }

    pub fn faults(&self) -> Vec<String> {
        let faults_of = |found: &Reconciliation| match self.may_oversell {
            // A stale write also puts units back on sale after the last was sold.
            true => Reconciliation { oversold: 0, withheld: 0, ..*found }.faults(),
            false => found.faults(),
        };
        self.faults.iter().cloned().chain(self.reconciliations.iter().flat_map(faults_of)).collect()
    }

    pub fn headline(&self) -> String {
        let faults: String = self.faults().iter().map(|fault| format!("; {fault}")).collect();
        let cpu = match self.cpu_micros() {
            Some(micros) => format!(", {} µs of CPU each", number(micros)),
            None => String::new(),
        };
        format!("{}/s, p99 {} ms{cpu}{faults}", number(self.per_second), number(self.latency.p99_ms))
    }
}

/// Three significant digits, or all the digits before the point.
pub fn number(value: f64) -> String {
    match value {
        100.0.. => HumanCount(value.round() as u64).to_string(),
        _ if value.fract() == 0.0 => format!("{value}"),
        10.0.. => format!("{value:.1}"),
        1.0.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}
