//! Workloads on an item whose orders start as holds.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::Trial;
use crate::items::{AMPLE_STOCK, ItemSet};
use crate::load::LoadPace;
use crate::load::tally::{AcknowledgedOrder, LoadTally};
use crate::load::traffic::Changes;
use crate::sample::{Figure, Sample};
use crate::terminal;

/// Outlasts any trial.
const HOLD_SECONDS: u64 = 3600;
const WARM_UP_TOKENS: u64 = 20_000;
const EXPIRING_HOLDS: u64 = 100_000;
/// The holds are placed and then extended within this many times what the warm-up predicts for placing them.
const EXPIRY_SETUP_MARGIN: f64 = 4.0;
/// Many times what a trial's orders take to change, so that a very slow service fails soon.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(60);
const EXPIRY_TIMEOUT: Duration = Duration::from_secs(120);

pub fn public_item() -> ItemSet {
    ItemSet { public: true, hold_seconds: Some(HOLD_SECONDS), ..ItemSet::hot("held", AMPLE_STOCK) }
}

pub fn with_api_key(trial: &Trial) -> Result<Sample> {
    let items = trial.create(public_item())?;
    trial.sell(&items, &trial.orders(&items))
}

/// Every buyer has a token of their own, signed before the measurement.
pub fn with_tokens(trial: &Trial) -> Result<Sample> {
    let items = trial.create(public_item())?;
    let mut generator = trial.connect()?;
    let mut phase = |step, pace: LoadPace, requests| {
        terminal::show_step("signing tokens");
        let mut orders = trial.orders(&items);
        orders.mint_tokens(requests, &trial.running.hotrow()?.token_secret)?;
        trial.run(step, &mut generator, &orders, LoadPace { requests, ..pace })
    };
    let mut all = phase("warming up", trial.warm_up_pace(), trial.scaled(WARM_UP_TOKENS))?;
    let enough = 1.5 * all.per_second() * trial.spec.duration.as_secs_f64();
    let measured = phase("measuring", trial.pace(), enough as u64)?;
    let sample = Sample::of(&measured);
    all.merge(measured);
    trial.reconcile(sample, &items, all)
}

/// Sends one action for each of the orders.
fn change(
    trial: &Trial,
    items: &ItemSet,
    orders: &[AcknowledgedOrder],
    action: &'static str,
    body: &str,
) -> Result<LoadTally> {
    let changes = Changes { items, api_key: trial.running.api_key(), orders, action, body, sent: 0.into() };
    let count = orders.len() as u64;
    let duration = CHANGE_TIMEOUT.max(10 * trial.spec.duration);
    let tally =
        trial.run(action, &mut trial.connect()?, &changes, LoadPace { duration, ..LoadPace::counting(count) })?;
    let accepted = tally.outcomes.accepted;
    let problems = tally.outcomes.problems();
    ensure!(accepted == count, "could {action} only {accepted} of {count} holds within {duration:?}; {problems}");
    Ok(tally)
}

pub fn confirms(trial: &Trial) -> Result<Sample> {
    let items = trial.create(public_item())?;
    let holds = trial.run("holding", &mut trial.connect()?, &trial.orders(&items), trial.pace())?;
    let confirmed = change(trial, &items, &holds.acknowledged, "confirm", "")?;
    let mut sample = Sample::of(&confirmed);
    let acknowledged = confirmed.outcomes.accepted;
    let sold = trial.running.hotrow()?.api.item(&items)?.sold;
    if sold != acknowledged as i64 {
        sample.add_fault(format!("{acknowledged} confirms were acknowledged and {sold} units are sold"));
    }
    trial.reconcile(sample, &items, holds)
}

/// Holds cannot be placed at one instant, so they are all extended to one. The sample's rate and
/// latencies are those of the extensions.
pub fn expiry(trial: &Trial) -> Result<Sample> {
    let api = &trial.running.hotrow()?.api;
    let count = trial.scaled(EXPIRING_HOLDS);
    let warm_up = with_api_key(trial)?;
    ensure!(warm_up.faults().is_empty(), "{}", warm_up.faults().join("; "));
    let hold_seconds = (EXPIRY_SETUP_MARGIN * count as f64 / warm_up.per_second).ceil() as u32 + 2;

    let items =
        trial.create(ItemSet { hold_seconds: Some(hold_seconds.into()), ..ItemSet::hot("lapsing", AMPLE_STOCK) })?;
    let holds = trial.run("holding", &mut trial.connect()?, &trial.orders(&items), LoadPace::counting(count))?;
    let latest_deadline_ms = Timestamp::now().as_millisecond() + 1000 * i64::from(hold_seconds);
    let deadline = Timestamp::from_millisecond(latest_deadline_ms + 1)?;
    let extended = change(trial, &items, &holds.acknowledged, "extend", &format!(r#"{{"expires_at":"{deadline}"}}"#))?;

    terminal::show_step("waiting for the holds to expire");
    let timeout = Duration::from_secs(hold_seconds.into()) + EXPIRY_TIMEOUT;
    let end = terminal::wait_for("every hold to expire", timeout, || {
        let held = items.stock as i64 - api.item(&items)?.available;
        let now = Timestamp::now();
        ensure!(held == count as i64 || now >= deadline, "holds expired before their deadline");
        Ok((held == 0).then_some(now))
    })?;
    let mut sample = Sample::of(&extended);
    sample.set(Figure::AllBackSeconds, end.duration_since(deadline).as_secs_f64());
    trial.reconcile(sample, &items, holds)
}
