//! The steps that workloads share: connect, warm up, measure, reconcile.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::case::{Case, HistoryKind};
use crate::contenders::RunningContender;
use crate::cpu::{CpuTime, ProcessTree};
use crate::items::ItemSet;
use crate::load::tally::LoadTally;
use crate::load::traffic::{Batches, OrderRequests, RequestSource};
use crate::load::{Generator, LoadPace};
use crate::sample::Sample;
use crate::terminal;

/// Enough to keep a lane busy, and few enough that the batches fit in it.
pub const BULK_CONNECTIONS: NonZeroUsize = NonZeroUsize::new(4).unwrap();

const WARM_UP_MAX: Duration = Duration::from_millis(500);
/// Between two trials, other contenders push a large item's index out of the database's cache.
const AGED_WARM_UP_MAX: Duration = Duration::from_secs(2);

/// A case, with all that has to be known before it can be tried.
pub struct TrialSpec {
    pub case: Case,
    pub pool_size: Option<usize>,
    /// Requests a second, for a workload with an open loop.
    pub rate: Option<f64>,
    pub duration: Duration,

    /// Of the generator.
    pub threads: usize,
    /// Shrinks the workloads' fixed sizes, for a run that only checks correctness.
    pub size_divisor: u64,
}

pub struct Trial<'a> {
    pub spec: &'a TrialSpec,
    pub running: &'a dyn RunningContender,
    /// The servers that the contender keeps its data in, if all of them run on this machine.
    pub stores: Option<Vec<ProcessTree>>,
}

impl Trial<'_> {
    /// One of a workload's fixed sizes, as this run uses it.
    pub fn scaled(&self, size: u64) -> u64 {
        size.div_ceil(self.spec.size_divisor)
    }

    pub fn create(&self, items: ItemSet) -> Result<ItemSet> {
        terminal::show_step("creating items");
        self.running.create(&items)?;
        Ok(items)
    }

    pub fn orders<'a>(&'a self, items: &'a ItemSet) -> OrderRequests<'a> {
        OrderRequests::new(items, self.running.api_key())
    }

    pub fn connect(&self) -> Result<Generator> {
        self.connect_only(self.spec.case.connections)
    }

    pub fn connect_only(&self, connections: usize) -> Result<Generator> {
        Generator::connect(&self.running.endpoints(), connections, self.spec.threads)
    }

    pub fn pace(&self) -> LoadPace<'static> {
        LoadPace::lasting(self.spec.duration).at(self.spec.rate)
    }

    pub fn warm_up_pace(&self) -> LoadPace<'static> {
        let duration = match self.spec.case.workload.history() {
            Some(HistoryKind::SameItem) => AGED_WARM_UP_MAX.min(self.spec.duration),
            _ => WARM_UP_MAX.min(self.spec.duration / 4),
        };
        LoadPace::lasting(duration).at(self.spec.rate)
    }

    fn cpu_time(&self) -> CpuTime {
        let stores = self.stores.as_ref().and_then(|servers| servers.iter().map(|server| server.cpu_time()).sum());
        CpuTime { service: self.running.cpu_time(), stores }
    }

    /// One phase, timed until its last order is stored.
    pub fn run(
        &self,
        step: &'static str,
        generator: &mut Generator,
        traffic: &dyn RequestSource,
        pace: LoadPace,
    ) -> Result<LoadTally> {
        terminal::show_step(step);
        let cpu_before = self.cpu_time();
        let mut tally = generator.run(traffic, pace)?;
        tally.elapsed += self.running.drain()?;
        tally.cpu = self.cpu_time().since(cpu_before);
        Ok(tally)
    }

    /// Returns the measurement, and the tally of warm-up and measurement together.
    pub fn measure(
        &self,
        generator: &mut Generator,
        traffic: &dyn RequestSource,
        pace: LoadPace,
    ) -> Result<(Sample, LoadTally)> {
        let mut all = self.run("warming up", generator, traffic, self.warm_up_pace())?;
        let measured = self.run("measuring", generator, traffic, pace)?;
        let sample = Sample::of(&measured);
        all.merge(measured);
        Ok((sample, all))
    }

    /// The whole of a plain workload, for traffic that orders `items`.
    pub fn sell(&self, items: &ItemSet, traffic: &dyn RequestSource) -> Result<Sample> {
        let (sample, all) = self.measure(&mut self.connect()?, traffic, self.pace())?;
        self.reconcile(sample, items, all)
    }

    /// Places at least this many orders before the measurement, in bulk.
    pub fn fill(&self, items: &ItemSet, orders: u64) -> Result<LoadTally> {
        let pace = LoadPace::counting(orders.div_ceil(Batches::SIZE));
        let mut generator = self.connect_only(BULK_CONNECTIONS.get())?;
        let tally = self.run("filling", &mut generator, &Batches(self.orders(items)), pace)?;
        ensure!(tally.outcomes.accepted >= orders, "could not store {orders} orders: {}", tally.outcomes.problems());
        Ok(tally)
    }

    /// For items with ample stock, where a cheap refusal must not pass for an order.
    pub fn reconcile(&self, mut sample: Sample, items: &ItemSet, all: LoadTally) -> Result<Sample> {
        if all.outcomes.refusal_count() > 0 {
            sample.add_fault(format!("no order should have been refused: {}", all.outcomes.problems()));
        }
        self.reconcile_scarce(sample, items, all)
    }

    /// `all` must hold every order that was sent for `items`.
    pub fn reconcile_scarce(&self, mut sample: Sample, items: &ItemSet, all: LoadTally) -> Result<Sample> {
        terminal::show_step("reconciling");
        sample.reconcile(items, all, self.running.stored_sales(items)?);
        Ok(sample)
    }
}
