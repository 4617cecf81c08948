//! What a phase of load saw: outcomes, latencies and the orders that were acknowledged.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::cpu::CpuTime;

/// The connection broke, or no answer came in time.
pub const NO_ANSWER: &str = "no_answer";
/// An open loop ended with this request due and no connection free for it.
pub const UNSENT: &str = "unsent";

const LATENCY_MAX_MICROS: u64 = 3_600_000_000;

/// One buyer's attempt at one item. A repeat click is an equal value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Click {
    pub buyer: u64,
    pub item: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AcknowledgedOrder {
    pub click: Click,
    pub order: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct OutcomeCounts {
    /// New orders, or the successes of requests that place none.
    pub accepted: u64,
    pub replayed: u64,
    /// By the problem's code.
    pub refused: BTreeMap<String, u64>,
    pub errors: BTreeMap<String, u64>,
}

impl OutcomeCounts {
    pub fn refusal_count(&self) -> u64 {
        self.refused.values().sum()
    }

    pub fn error_count(&self) -> u64 {
        self.errors.values().sum()
    }

    /// Everything but errors.
    pub fn decided(&self) -> u64 {
        self.accepted + self.replayed + self.refusal_count()
    }

    /// Attempts that may have stored an order without saying so.
    pub fn in_doubt(&self) -> u64 {
        [NO_ANSWER, "outcome_unknown"].iter().filter_map(|code| self.errors.get(*code)).sum()
    }

    /// Such as `95000 sold_out, 3 overloaded`.
    pub fn problems(&self) -> String {
        let counts = self.refused.iter().chain(&self.errors);
        counts.map(|(code, count)| format!("{count} {code}")).collect::<Vec<_>>().join(", ")
    }

    pub fn add_problem(&mut self, status: u16, code: &str) {
        let counts = if status == 409 { &mut self.refused } else { &mut self.errors };
        add(counts, code, 1);
    }

    pub fn add_errors(&mut self, code: &str, count: u64) {
        add(&mut self.errors, code, count);
    }

    pub fn merge(&mut self, other: &Self) {
        self.accepted += other.accepted;
        self.replayed += other.replayed;
        other.refused.iter().for_each(|(code, count)| add(&mut self.refused, code, *count));
        other.errors.iter().for_each(|(code, count)| add(&mut self.errors, code, *count));
    }
}

/// Unlike `entry`, allocates only for a new code.
fn add(counts: &mut BTreeMap<String, u64>, code: &str, count: u64) {
    match counts.get_mut(code) {
        Some(total) => *total += count,
        None => drop(counts.insert(code.to_owned(), count)),
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Percentiles {
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    pub max_ms: f64,
}

pub struct LoadTally {
    pub outcomes: OutcomeCounts,
    pub acknowledged: Vec<AcknowledgedOrder>,
    /// From the first request to the last answer.
    pub elapsed: Duration,
    /// What the contender used meanwhile, if the caller has measured it.
    pub cpu: CpuTime,
    latency_micros: Histogram<u64>,
}

impl Default for LoadTally {
    fn default() -> Self {
        Self {
            outcomes: OutcomeCounts::default(),
            acknowledged: Vec::new(),
            elapsed: Duration::ZERO,
            cpu: CpuTime::default(),
            latency_micros: Histogram::new_with_max(LATENCY_MAX_MICROS, 3).expect("the bounds are valid"),
        }
    }
}

impl LoadTally {
    pub fn add_latency(&mut self, latency: Duration) {
        self.latency_micros.saturating_record(latency.as_micros() as u64);
    }

    pub fn merge(&mut self, mut other: Self) {
        self.outcomes.merge(&other.outcomes);
        self.acknowledged.append(&mut other.acknowledged);
        self.cpu = if self.elapsed.is_zero() { other.cpu } else { self.cpu.plus(other.cpu) };
        self.elapsed += other.elapsed;
        self.latency_micros += other.latency_micros;
    }

    /// Errors do not count, or failing fast would look like speed.
    pub fn per_second(&self) -> f64 {
        self.outcomes.decided() as f64 / self.elapsed.as_secs_f64().max(f64::MIN_POSITIVE)
    }

    /// Errors do not count here either.
    pub fn micros_per_answer(&self, time: Option<Duration>) -> Option<f64> {
        let answers = self.outcomes.decided();
        if answers == 0 {
            return None;
        }
        Some(time?.as_secs_f64() * 1e6 / answers as f64)
    }

    pub fn latency(&self) -> Percentiles {
        let at = |quantile| self.latency_micros.value_at_quantile(quantile) as f64 / 1000.0;
        Percentiles { p50_ms: at(0.5), p90_ms: at(0.9), p99_ms: at(0.99), p999_ms: at(0.999), max_ms: at(1.0) }
    }
}
