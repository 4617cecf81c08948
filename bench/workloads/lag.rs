//! How late abandoned holds come back during a storm of them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;

use super::Trial;
use crate::items::{AMPLE_STOCK, ItemSet};
use crate::load::{self, LoadPace};
use crate::sample::{Figure, Sample};
use crate::terminal;

const QUIET_RATE: f64 = 20.0;
const QUIET_CONNECTIONS: usize = 8;
/// So many that the move meets the sale at its full rate for some seconds.
const MOVED_ORDERS: u64 = 200_000;
const EXPIRY_TIMEOUT: Duration = Duration::from_secs(300);

fn with_holds(prefix: &str, seconds: u64) -> ItemSet {
    ItemSet { hold_seconds: Some(seconds), ..ItemSet::hot(prefix, AMPLE_STOCK) }
}

/// In seconds. Waits until every hold has expired.
fn longest_lag(trial: &Trial, items: &ItemSet) -> Result<f64> {
    let api = &trial.running.hotrow()?.api;
    terminal::wait_for("every hold to expire", EXPIRY_TIMEOUT, || Ok((api.item(items)?.reserved == 0).then_some(())))?;
    Ok(api.longest_expiry_lag(items)?.as_secs_f64())
}

/// Holds of one second on the hot row, and a few on a quiet item in its store.
pub fn storm(trial: &Trial) -> Result<Sample> {
    let stormed = trial.create(with_holds("stormed", 1))?;
    let quiet = trial.create(with_holds("quiet", 1))?;
    let pace = LoadPace::lasting(2 * trial.spec.duration);
    let mut quiet_generator = trial.connect_only(QUIET_CONNECTIONS)?;
    let quiet_orders = trial.orders(&quiet);
    let (storm, trickle) = std::thread::scope(|scope| {
        let trickle = scope.spawn(|| quiet_generator.run(&quiet_orders, pace.at(Some(QUIET_RATE))));
        let storm = trial.run("measuring", &mut trial.connect()?, &trial.orders(&stormed), pace);
        anyhow::Ok((storm?, load::join(trickle)?))
    })?;
    let mut sample = Sample::of(&storm);
    sample.set(Figure::ExpiryLagSeconds, longest_lag(trial, &stormed)?);
    sample.set(Figure::QuietExpiryLagSeconds, longest_lag(trial, &quiet)?);
    let sample = trial.reconcile(sample, &stormed, storm)?;
    trial.reconcile(sample, &quiet, trickle)
}

/// Holds of two seconds as fast as they go, on an item that moves meanwhile.
pub fn storm_in_a_move(trial: &Trial) -> Result<Sample> {
    let hotrow = trial.running.hotrow()?;
    let items = trial.create(ItemSet { store: None, ..with_holds("moving", 2) })?;
    let traffic = trial.orders(&items);
    let mut generator = trial.connect()?;
    let mut all = trial.run("filling", &mut generator, &traffic, LoadPace::counting(trial.scaled(MOVED_ORDERS)))?;
    terminal::show_step("moving under load");
    let stop = AtomicBool::new(false);
    let pace = LoadPace { stop: Some(&stop), ..LoadPace::lasting(LoadPace::DURATION_MAX) };
    let (moved, during) = std::thread::scope(|scope| {
        let buyers = scope.spawn(|| generator.run(&traffic, pace));
        let moved = hotrow.move_item(&items.id(0), "hot");
        stop.store(true, Relaxed);
        anyhow::Ok((moved?, load::join(buyers)?))
    })?;
    let mut sample = Sample::of(&during);
    sample.set(Figure::SlowedSale, u8::from(moved.slowed_sale).into());
    sample.set(Figure::ExpiryLagSeconds, longest_lag(trial, &items)?);
    all.merge(during);
    trial.reconcile(sample, &ItemSet { store: Some("hot".into()), ..items }, all)
}
