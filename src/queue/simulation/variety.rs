//! The checks prove little unless the runs reach every kind of answer and of write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::auditor::RuleRecord;
use super::checks::overtakings;
use super::history::{RunHistory, SentRequest};
use super::run;
use super::scenario::{ITEMS, ONE_BUSY_INSTANCE, WITH_VARIANTS};
use crate::domain::{Action, Caller, Command, RefundScope, Refusal, StockChange};
use crate::queue::Failure;

/// Every theme at both widths, and then some with variants.
pub static SAMPLE_RUNS: LazyLock<Vec<RunHistory>> =
    LazyLock::new(|| (0..17).chain(WITH_VARIANTS..WITH_VARIANTS + 7).map(|seed| run(seed, "")).collect());

/// What was asked and how it ended, such as `set: StockChanged`.
pub fn describe(request: &SentRequest) -> String {
    let asked = match &request.command {
        Command::Place(_) if request.polled.is_some() => "poll",
        Command::Place(purchase) if purchase.caller != Caller::Shop => "buyer's purchase",
        Command::Place(_) => "purchase",
        Command::Change(change) => match change.action {
            Action::Confirm { .. } => "confirm",
            Action::Cancel if change.by.is_some() => "buyer's cancel",
            Action::Cancel => "cancel",
            Action::Refund { scope: RefundScope::Part(_), .. } => "partial refund",
            Action::Refund { .. } => "refund",
            Action::Extend { .. } => "extend",
            Action::Expire => "expire",
        },
        Command::Adjust(adjust) => match adjust.change {
            StockChange::By(_) => "adjust",
            StockChange::To { .. } => "set",
            StockChange::OnHand(_) => "count",
        },
        Command::EditVariant(_) => "edit",
        Command::Revise(_) => "revise",
    };
    let ending = match &request.answer {
        None => "unanswered".into(),
        Some((_, Ok(success))) if success.replayed => "replayed".into(),
        Some((_, Ok(_))) => "new".into(),
        Some((_, Err(Failure::Refused(Refusal::Invalid(_))))) => "Invalid".into(),
        Some((_, Err(Failure::Refused(Refusal::VariantSoldOut(_))))) => "VariantSoldOut".into(),
        Some((_, Err(Failure::Refused(refusal)))) => format!("{refusal:?}"),
        Some((_, Err(failure))) => format!("{failure:?}"),
    };
    let without_figures = ending.split(' ').next().unwrap();
    format!("{asked}: {without_figures}")
}

#[test]
fn a_seed_always_tells_the_same_story() {
    let story = |history: &RunHistory| history.requests.iter().map(describe).collect::<Vec<_>>();
    for seed in 4..8 {
        assert_eq!(story(&run(seed, "")), story(&SAMPLE_RUNS[seed as usize]), "seed {seed}");
    }
}

#[test]
fn requests_end_in_every_way() {
    let expected: [(&str, &[&str]); 17] = [
        ("purchase", &["new", "replayed", "KeyReused", "OutcomeUnknown", "unanswered"]),
        ("purchase", &["SoldOut", "InsufficientStock", "LimitReached", "NotStarted", "Ended"]),
        ("purchase", &["VariantSoldOut", "InsufficientVariantStock", "Paused"]),
        ("partial refund", &["new", "replayed", "KeyReused", "TooManyRefunded"]),
        ("count", &["new", "MoreReserved", "Invalid"]),
        ("edit", &["new", "VariantExists", "NoSuchVariant", "Invalid"]),
        ("buyer's purchase", &["new", "replayed", "NoSuchItem", "ChallengeRequired", "LimitReached"]),
        ("poll", &["replayed", "SoldOut", "Ended", "unanswered"]),
        ("confirm", &["new", "replayed", "OrderIs(Expired)"]),
        ("cancel", &["new", "replayed", "OrderIs(Confirmed)"]),
        ("buyer's cancel", &["new", "NoSuchItem", "NoSuchOrder"]),
        ("refund", &["new", "OrderIs(Reserved)"]),
        ("extend", &["new", "replayed", "Invalid", "OrderIs(Expired)"]),
        ("expire", &["new", "replayed"]),
        ("adjust", &["new", "replayed", "InsufficientStock"]),
        ("set", &["new", "StockChanged", "KeyReused"]),
        ("revise", &["new", "replayed", "Invalid"]),
    ];
    let seen: BTreeSet<_> = SAMPLE_RUNS.iter().flat_map(|history| &history.requests).map(describe).collect();
    for (asked, endings) in expected {
        for ending in endings {
            assert!(seen.contains(&format!("{asked}: {ending}")), "no {asked} ended as {ending}: {seen:#?}");
        }
    }
}

#[test]
fn every_rule_changes_in_every_way() {
    let mut seen = BTreeSet::new();
    for history in SAMPLE_RUNS.iter() {
        for item in ITEMS {
            for pair in history.states.windows(2) {
                seen.extend(rule_changes(pair[0].items[item].rules, pair[1].items[item].rules));
            }
        }
    }
    for rule in ["limit", "hold", "price"] {
        for change in ["set", "raised", "lowered", "cleared"] {
            assert!(seen.contains(&(rule, change)), "no {rule} was {change}");
        }
    }
    for time in ["start", "end"] {
        assert!(seen.contains(&(time, "set")), "no {time} was set");
        assert!(seen.contains(&(time, "cleared")), "no {time} was cleared");
    }
    for flag in ["public", "challenge", "paused"] {
        assert!(seen.contains(&(flag, "raised")), "{flag} was never turned on");
        assert!(seen.contains(&(flag, "lowered")), "{flag} was never turned off");
    }
}

fn rule_changes(old: RuleRecord, new: RuleRecord) -> Vec<(&'static str, &'static str)> {
    let numbers = |rules: RuleRecord| {
        [
            ("limit", rules.limit),
            ("hold", rules.hold_seconds),
            ("price", rules.price),
            ("start", rules.starts_at.map(|time| time.0)),
            ("end", rules.ends_at.map(|time| time.0)),
            ("public", Some(rules.public.into())),
            ("challenge", Some(rules.challenge.into())),
            ("paused", Some(rules.paused.into())),
        ]
    };
    let mut changes = vec![];
    for ((rule, old), (_, new)) in numbers(old).into_iter().zip(numbers(new)) {
        let change = match (old, new) {
            _ if old == new => continue,
            (None, _) => "set",
            (_, None) => "cleared",
            _ if old < new => "raised",
            _ => "lowered",
        };
        changes.push((rule, change));
    }
    changes
}

#[test]
fn a_lane_of_width_one_commits_dozens_of_orders_at_once() {
    let has_a_large_commit = |history: &RunHistory| {
        let orders: Vec<_> = history.states.iter().map(|state| state.items[ITEMS[0]].orders.len()).collect();
        orders.windows(2).any(|pair| pair[1] - pair[0] >= 24)
    };
    assert!(SAMPLE_RUNS.iter().filter(|history| history.width.get() == 1).any(has_a_large_commit));
}

#[test]
fn a_busy_lane_keeps_two_commits_in_flight_and_others_skip_repeats() {
    let overlapped: u64 = (0..12).map(|n| run(ONE_BUSY_INSTANCE + n, "").metrics.commits_overlapped.get()).sum();
    assert!(overlapped >= 20, "only {overlapped}");
    let skipped: u64 = (2..40).step_by(4).map(|seed| run(seed, "").metrics.repeats_skipped.get()).sum();
    assert!(skipped >= 5, "only {skipped}");
}

/// Only two rounds at once can serve a lane out of order. This also shows that the check of promise 8 can fail.
#[test]
fn a_lane_of_width_two_lets_one_commit_overtake_another() {
    let mut wide_runs = SAMPLE_RUNS.iter().filter(|history| history.width.get() == 2);
    assert!(wide_runs.any(|history| !overtakings(history).is_empty()));
}

#[test]
fn a_purchase_is_repeated_on_another_instance_while_it_is_in_flight() {
    let mut races = 0;
    for history in SAMPLE_RUNS.iter() {
        let mut first_tries = BTreeMap::new();
        for request in &history.requests {
            let Command::Place(purchase) = &request.command else { continue };
            let first = *first_tries.entry((request.item, &purchase.buyer, &purchase.key)).or_insert(request);
            let is_in_flight = first.answer.as_ref().is_some_and(|(answered, _)| answered.time > request.sent.time);
            if is_in_flight && first.instance != request.instance {
                races += 1;
            }
        }
    }
    assert!(races >= 20, "only {races}");
}
