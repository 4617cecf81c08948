//! Tables of scenarios fed to one checker, and seeded properties of any batch.

mod orders;
mod properties;
mod refunds;
mod variants;

use super::*;
use crate::domain::{
    Action, Adjust, Caller, Change, Invalid, NewItem, NewVariant, Patch, Placement, Purchase, Quantity, RefundPart,
    RefundScope, Role, Rules, Status, StockChange, VariantEdit, VariantUnits,
};

fn number<T: TryFrom<i64, Error = Invalid>>(text: &str) -> T {
    text.parse::<i64>().unwrap().try_into().unwrap()
}

fn second(text: &str) -> Timestamp {
    Timestamp(text.parse::<i64>().unwrap() * 1_000_000)
}

/// `stock 5 limit 2 hold 10 from 100 to 200 public challenge variants s:2,m`, at second 0.
fn item(text: &str) -> Snapshot {
    let mut rules = Rules::default();
    let mut stock = None;
    let mut variants = vec![];
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        let mut value = || words.next().unwrap();
        match word {
            "stock" => stock = Some(number(value())),
            "variants" => variants = value().split(',').map(new_variant).collect(),
            "limit" => rules.per_buyer_limit = Some(number(value())),
            "hold" => rules.hold_seconds = Some(number(value())),
            "from" => rules.starts_at = Some(second(value())),
            "to" => rules.ends_at = Some(second(value())),
            "public" => rules.public = true,
            "challenge" => rules.challenge = true,
            _ => panic!("{word}"),
        }
    }
    let new = NewItem { id: "item".parse().unwrap(), stock, variants, rules, details: Details::default(), store: None };
    Snapshot::of(new.to_item(ItemNumber(1), Placement::new(Role::Active, 0, None)).unwrap(), Timestamp(0))
}

/// `s:2` has two units of its own, and `m` none.
fn new_variant(text: &str) -> NewVariant {
    let (id, stock) = text.split_once(':').map_or((text, None), |(id, stock)| (id, Some(number(stock))));
    NewVariant { id: id.parse().unwrap(), stock, title: None, price: None }
}

/// `3`, or lines such as `s:1,m:2`.
fn units(text: &str) -> (Vec<VariantUnits>, Quantity) {
    if !text.contains(':') {
        return (vec![], number(text));
    }
    let lines = text.split(',').map(|line| line.split_once(':').unwrap());
    let lines =
        lines.map(|(variant, quantity)| VariantUnits { variant: variant.parse().unwrap(), quantity: number(quantity) });
    VariantUnits::merge(lines.collect()).unwrap()
}

fn command(text: &str) -> Command {
    let place = |buyer: &str, key: &str, wanted, caller| {
        let buyer = buyer.parse().unwrap();
        let key = key.parse().unwrap();
        let (lines, quantity) = units(wanted);
        Command::Place(Purchase { buyer, key, quantity, lines, reference: None, caller })
    };
    let change = |id: &str, action, by: Option<&str>| {
        Command::Change(Change { order: id.parse().unwrap(), action, by: by.map(|buyer| buyer.parse().unwrap()) })
    };
    // `k@s` is the key `k`, for the variant `s`.
    let adjust = |key: &str, change| {
        let (key, variant) = key.split_once('@').map_or((key, None), |(key, variant)| (key, variant.parse().ok()));
        Command::Adjust(Adjust { key: key.parse().unwrap(), variant, change, reason: None })
    };
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["buy", buyer, key, quantity] => place(buyer, key, quantity, Caller::Shop),
        ["browser", buyer, key] => place(buyer, key, "1", Caller::Buyer { passed_challenge: false }),
        ["solved", buyer, key] => place(buyer, key, "1", Caller::Buyer { passed_challenge: true }),
        ["confirm", id] => change(id, Action::Confirm { reference: None }, None),
        ["cancel", id] => change(id, Action::Cancel, None),
        ["cancel", id, "as", buyer] => change(id, Action::Cancel, Some(buyer)),
        [verb @ ("refund" | "scrap"), id] => {
            change(id, Action::Refund { scope: RefundScope::Rest(None), restock: verb == "refund" }, None)
        }
        [verb @ ("refund" | "scrap"), id, key, part] => {
            let (lines, quantity) = units(part);
            let scope = RefundScope::Part(Box::new(RefundPart { key: key.parse().unwrap(), quantity, lines }));
            change(id, Action::Refund { scope, restock: verb == "refund" }, None)
        }
        ["count", key, on_hand] => adjust(key, StockChange::OnHand(number(on_hand))),
        ["variant", new] => Command::EditVariant(Box::new(VariantEdit::Add(new_variant(new)))),
        [verb @ ("pause" | "resume")] => {
            Command::Revise(Box::new(Patch { paused: Some(verb == "pause"), ..Patch::default() }))
        }
        ["expire", id] => change(id, Action::Expire, None),
        ["extend", id, to] => change(id, Action::Extend { expires_at: second(to) }, None),
        ["add", key, delta] => adjust(key, StockChange::By(number(delta))),
        ["set", key, set, "if", expected] => {
            adjust(key, StockChange::To { set: number(set), expected: number(expected) })
        }
        ["limit", limit] => {
            Command::Revise(Box::new(Patch { per_buyer_limit: Some(Some(number(limit))), ..Patch::default() }))
        }
        _ => panic!("{text}"),
    }
}

/// Orders get the ids 1, 2, 3, ...
fn decide_on(snapshot: &Snapshot, commands: &[Command]) -> Decision {
    // With one bit, nearly all slots collide.
    decide(snapshot, commands.iter(), OrderId(snapshot.orders.len() as i64 + 1), &SlotHasher::new("test").cut_to(1))
}

fn commit(snapshot: &mut Snapshot, batch: &Batch) {
    snapshot.item.counters = snapshot.item.counters + batch.delta;
    snapshot.orders.extend(batch.placed.iter().cloned());
    batch.changed.iter().for_each(|order| snapshot.orders[order.id.0 as usize - 1] = order.clone());
    snapshot.in_slots = snapshot.orders.clone();
    for StandingChange { by, held_max } in &batch.standings {
        let before = snapshot.standings.extract_if(.., |standing| standing.buyer == by.buyer).next();
        let held = by.held + before.as_ref().map_or(0, |before| before.held);
        let returned = by.returned + before.map_or(0, |before| before.returned);
        assert!(held_max.is_none_or(|most| held <= most), "a batch fails its own guard");
        snapshot.standings.push(Standing { buyer: by.buyer.clone(), held, returned });
    }
    snapshot.adjustments.extend(batch.adjustments.iter().cloned());
    batch.variants.iter().for_each(|change| snapshot.item.variants[change.number].shift(change.delta));
    if let Some(revised) = &batch.revised {
        snapshot.item.rules = revised.0.rules.clone();
        snapshot.item.variants = revised.0.variants.clone();
    }
}

fn describe(verdict: &Verdict) -> String {
    let outcome = |outcome: &Outcome| match outcome {
        Outcome::Order(order) => format!("{} {}", order.status, order.id),
        Outcome::Adjustment(_) | Outcome::Revised(_) => "done".into(),
    };
    match verdict {
        Verdict::Written(written) => outcome(written),
        Verdict::Replayed(earlier) => format!("already {}", outcome(earlier)),
        Verdict::Deferred | Verdict::Repeated => "deferred".into(),
        Verdict::Refused(Refusal::OrderIs(status)) => format!("OrderIs {status}"),
        Verdict::Refused(refusal) => format!("{refusal:?}").split([' ', '(']).next().unwrap().into(),
    }
}

/// A line is `command => verdict`. `commit A R S` ends a batch and checks the counters, and after them those of
/// each variant, as in `s:1/0/2`. `at N` sets the clock.
#[track_caller]
fn check(rules: &str, script: &str) {
    let mut snapshot = item(rules);
    let mut batch = Vec::<(&str, &str)>::new();
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if let Some(time) = line.strip_prefix("at ") {
            snapshot.now = second(time);
        } else if let Some(counts) = line.strip_prefix("commit ") {
            let decision = decide_on(&snapshot, &batch.iter().map(|(text, _)| command(text)).collect::<Vec<_>>());
            for ((text, wanted), verdict) in batch.drain(..).zip(&decision.verdicts) {
                assert_eq!(describe(verdict), wanted.trim(), "{text}");
            }
            commit(&mut snapshot, &decision.batch);
            let Counters { available, reserved, sold } = snapshot.item.counters;
            let mut stored = format!("{available} {reserved} {sold}");
            for Variant { id, available, reserved, sold, .. } in &snapshot.item.variants {
                stored +=
                    &format!(" {id}:{}/{reserved}/{sold}", available.map_or("-".into(), |units| units.to_string()));
            }
            assert_eq!(stored, counts);
        } else {
            batch.push(line.split_once("=>").unwrap());
        }
    }
    assert!(batch.is_empty(), "the script must end in a commit");
}
