//! Short trials ahead of the real ones: for each peer's best pool size, and for hotrow's capacity.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::{Options, Plan, try_once};
use crate::peers::Peer;
use crate::report::{Case, Probe};
use crate::shop::Contender;
use crate::terminal;
use crate::workloads::Workload;

/// Within the 100 connections that PostgreSQL allows by default.
const POOL_SIZE_MAX: usize = 64;

pub struct Probes<'a> {
    options: &'a Options,
    pub tried: Vec<Probe>,
}

impl<'a> Probes<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, tried: Vec::new() }
    }

    pub fn prepare(&mut self, case: Case) -> Result<Plan> {
        let pool_size = match case.contender {
            Contender::Hotrow => None,
            Contender::Peer(peer) => Some(self.pool_size(peer, case.workload.probed_as())?),
        };
        let rate = match (case.workload.share_of_capacity(), self.options.rate) {
            (None, _) => None,
            (Some(_), Some(rate)) => Some(rate.get().into()),
            (Some(share), None) => Some(share * self.per_second(Workload::HotRow, Contender::Hotrow, None)?),
        };
        Ok(Plan { case, pool_size, rate, duration: self.options.duration })
    }

    fn pool_size(&mut self, peer: Peer, workload: Workload) -> Result<usize> {
        let guess = peer.pool_size_guess(workload != Workload::HotRow);
        match self.options.pools.iter().rfind(|(named, _)| *named == peer) {
            Some((_, size)) => Ok(size.get()),
            None if self.options.brief => Ok(guess),
            None => {
                climb(guess, peer.pool_size_min(), |size| self.per_second(workload, Contender::Peer(peer), Some(size)))
            }
        }
    }

    /// Tries each combination once in a run, so that all of a case's trials get the same answer.
    fn per_second(&mut self, workload: Workload, contender: Contender, pool_size: Option<usize>) -> Result<f64> {
        let case = Case { workload, contender, connections: self.options.connections.get() };
        if let Some(probe) = self.tried.iter().find(|probe| (probe.case, probe.pool_size) == (case, pool_size)) {
            return Ok(probe.per_second);
        }
        let name = format!("probe of {case}{}", pool_size.map(|size| format!(", pool {size}")).unwrap_or_default());
        terminal::show_trial(name.clone());
        let plan = Plan { case, pool_size, rate: None, duration: self.options.duration / 3 };
        let sample = try_once(self.options, &plan).context(name.clone())?;
        ensure!(sample.faults().is_empty(), "{name}: {}", sample.faults().join("; "));
        terminal::log(&format!("{name}: {}", sample.headline()));
        self.tried.push(Probe { case, pool_size, per_second: sample.per_second });
        Ok(sample.per_second)
    }
}

/// Halves and doubles the size until the best one so far has a worse neighbour on each side.
fn climb(guess: usize, min: usize, mut rate_at: impl FnMut(usize) -> Result<f64>) -> Result<usize> {
    let (mut rates, mut best) = (BTreeMap::<usize, f64>::new(), guess);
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
    fn the_climb_reaches_the_peak_from_either_side_and_stays_in_bounds() {
        for (guess, peak, expected) in [(4, 32.0, 32), (16, 4.0, 4), (4, 4.0, 4), (4, 1000.0, 64), (4, 1.0, 2)] {
            assert_eq!(climb(guess, 2, |size| Ok(-(size as f64 / peak).ln().abs())).unwrap(), expected);
        }
    }
}
