//! Short trials ahead of the real ones: for each peer's best pool size, and for hotrow's capacity.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{CompareOptions, TrialRunner};
use crate::case::{Case, Contender, Workload};
use crate::peers::Peer;
use crate::report::ProbeResult;
use crate::terminal;
use crate::workloads::TrialSpec;

/// Within the 100 connections that PostgreSQL allows by default.
const POOL_SIZE_MAX: usize = 64;
const PROBE_DURATION_MAX: Duration = Duration::from_secs(1);

pub struct Probes<'a> {
    options: &'a CompareOptions,
    pub tried: Vec<ProbeResult>,
}

impl<'a> Probes<'a> {
    pub fn new(options: &'a CompareOptions) -> Self {
        Self { options, tried: Vec::new() }
    }

    pub fn prepare(&mut self, runner: &mut TrialRunner, case: Case) -> Result<TrialSpec> {
        let pool_size = match case.contender {
            Contender::Hotrow | Contender::Baseline => None,
            Contender::Peer(peer) => Some(self.pool_size(runner, peer, case.workload.probed_as())?),
        };
        let rate = match (case.workload.share_of_capacity(), self.options.rate) {
            (None, _) => None,
            (Some(_), Some(rate)) => Some(rate.get().into()),
            (Some(share), None) => Some(share * self.per_second(runner, Workload::HotRow, Contender::Hotrow, None)?),
        };
        Ok(TrialSpec { pool_size, rate, ..self.options.spec(case) })
    }

    fn pool_size(&mut self, runner: &mut TrialRunner, peer: Peer, workload: Workload) -> Result<usize> {
        let guess = peer.pool_size_guess(workload != Workload::HotRow);
        match self.options.pool_size(peer, workload) {
            Some(size) => Ok(size),
            None if self.options.brief => Ok(guess),
            None => best_pool_size(guess, peer.pool_size_min(), |size| {
                self.per_second(runner, workload, Contender::Peer(peer), Some(size))
            }),
        }
    }

    /// Tries each combination once in a run, so that all of a case's trials get the same answer.
    fn per_second(
        &mut self,
        runner: &mut TrialRunner,
        workload: Workload,
        contender: Contender,
        pool_size: Option<usize>,
    ) -> Result<f64> {
        let case = Case { workload, contender, connections: self.options.connections.get() };
        if let Some(probe) = self.tried.iter().find(|probe| probe.case == case && probe.pool_size == pool_size) {
            return Ok(probe.per_second);
        }
        let name = match pool_size {
            Some(size) => format!("probe of {case}, pool {size}"),
            None => format!("probe of {case}"),
        };
        terminal::show_trial(name.clone());
        let duration = PROBE_DURATION_MAX.min(self.options.duration / 3);
        let spec = TrialSpec { pool_size, duration, ..self.options.spec(case) };
        let sample = runner.try_once(&spec).context(name.clone())?;
        ensure!(sample.faults().is_empty(), "{name}: {}", sample.faults().join("; "));
        terminal::log(&format!("{name}: {}", sample.headline()));
        self.tried.push(ProbeResult { case, pool_size, per_second: sample.per_second });
        Ok(sample.per_second)
    }
}

/// Halves and doubles the size until the best one so far has a worse neighbour on each side.
fn best_pool_size(guess: usize, min: usize, mut rate_at: impl FnMut(usize) -> Result<f64>) -> Result<usize> {
    let mut rates = BTreeMap::<usize, f64>::new();
    let mut best = guess;
    let untried =
        |size: &usize, rates: &BTreeMap<_, _>| (min..=POOL_SIZE_MAX).contains(size) && !rates.contains_key(size);
    while let Some(size) = [best, best / 2, best * 2].into_iter().find(|size| untried(size, &rates)) {
        rates.insert(size, rate_at(size)?);
        if rates[&size] > rates[&best] {
            best = size;
        }
    }
    Ok(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_reaches_the_peak_from_either_side_and_stays_in_bounds() {
        for (guess, peak, expected) in [(4, 32.0, 32), (16, 4.0, 4), (4, 4.0, 4), (4, 1000.0, 64), (4, 1.0, 2)] {
            assert_eq!(best_pool_size(guess, 2, |size| Ok(-(size as f64 / peak).ln().abs())).unwrap(), expected);
        }
    }
}
