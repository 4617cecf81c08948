//! The steps that workloads share: connect, warm up, measure, reconcile.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};

use crate::compare::{Options, Plan};
use crate::items::Items;
use crate::load::tally::Tally;
use crate::load::traffic::{Batches, Orders, Traffic};
use crate::load::{Generator, Pace};
use crate::report::Sample;
use crate::shop::Shop;
use crate::terminal;

/// Enough to keep a lane busy, and few enough that the batches fit in it.
pub const BULK_CONNECTIONS: NonZeroUsize = NonZeroUsize::new(4).unwrap();

pub struct Trial<'a> {
    pub options: &'a Options,
    pub plan: &'a Plan,
    pub shop: &'a dyn Shop,
}

impl Trial<'_> {
    pub fn create(&self, items: Items) -> Result<Items> {
        terminal::show_step("creating items");
        self.shop.create(&items)?;
        Ok(items)
    }

    pub fn orders<'a>(&'a self, items: &'a Items) -> Orders<'a> {
        Orders::new(items, self.shop.api_key())
    }

    pub fn connect(&self) -> Result<Generator> {
        self.connect_only(self.plan.case.connections)
    }

    pub fn connect_only(&self, connections: usize) -> Result<Generator> {
        Generator::connect(&self.shop.endpoints(), connections, self.options.threads.get())
    }

    pub fn pace(&self) -> Pace<'static> {
        Pace::lasting(self.plan.duration).at(self.plan.rate)
    }

    pub fn warm_up_pace(&self) -> Pace<'static> {
        Pace::lasting(self.plan.duration / 4).at(self.plan.rate)
    }

    /// One phase, timed until its last order is stored.
    pub fn run(
        &self,
        step: &'static str,
        generator: &mut Generator,
        traffic: &dyn Traffic,
        pace: Pace,
    ) -> Result<Tally> {
        terminal::show_step(step);
        let mut tally = generator.run(traffic, pace)?;
        tally.elapsed += self.shop.settle()?;
        Ok(tally)
    }

    /// Returns the measurement, and the tally of warm-up and measurement together.
    pub fn measure(&self, generator: &mut Generator, traffic: &dyn Traffic, pace: Pace) -> Result<(Sample, Tally)> {
        let mut all = self.run("warming up", generator, traffic, self.warm_up_pace())?;
        let measured = self.run("measuring", generator, traffic, pace)?;
        let sample = Sample::of(&measured);
        all.merge(measured);
        Ok((sample, all))
    }

    /// The whole of a plain workload, for traffic that orders `items`.
    pub fn sell(&self, items: &Items, traffic: &dyn Traffic) -> Result<Sample> {
        let (sample, all) = self.measure(&mut self.connect()?, traffic, self.pace())?;
        self.reconcile(sample, items, all)
    }

    /// Places at least this many orders off the clock, in bulk.
    pub fn fill(&self, items: &Items, orders: u64) -> Result<Tally> {
        let pace = Pace::counting(orders.div_ceil(Batches::SIZE));
        let mut generator = self.connect_only(BULK_CONNECTIONS.get())?;
        let tally = self.run("filling", &mut generator, &Batches(self.orders(items)), pace)?;
        ensure!(tally.outcomes.accepted >= orders, "could not store {orders} orders: {}", tally.outcomes.problems());
        Ok(tally)
    }

    /// For items with ample stock, where a cheap refusal must not pass for an order.
    pub fn reconcile(&self, mut sample: Sample, items: &Items, all: Tally) -> Result<Sample> {
        if all.outcomes.refusal_count() > 0 {
            sample.add_fault(format!("no order should have been refused: {}", all.outcomes.problems()));
        }
        self.reconcile_scarce(sample, items, all)
    }

    /// `all` must hold every order that was sent for `items`.
    pub fn reconcile_scarce(&self, mut sample: Sample, items: &Items, all: Tally) -> Result<Sample> {
        terminal::show_step("reconciling");
        sample.reconcile(items, all, self.shop.books(items)?);
        Ok(sample)
    }
}
