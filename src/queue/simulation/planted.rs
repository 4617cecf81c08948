//! Each check must be able to fail. Faults are planted in the store, or in the history of a sound run.

use super::auditor::ItemRecord;
use super::checks::{audit, check_answer};
use super::history::SentRequest;
use super::run;
use super::scenario::WITH_VARIANTS;
use super::variety::{SAMPLE_RUNS, describe};
use crate::domain::{Action, Caller, Command, Invalid, RefundScope, Refusal, Status, StockChange, Timestamp};
use crate::queue::Failure;

fn trigger(event: &str, action: &str) -> String {
    format!("CREATE TRIGGER sabotage {event} BEGIN {action}; END;")
}

fn alter_order(event: &str, assignment: &str) -> String {
    trigger(event, &format!("UPDATE hotrow_orders SET {assignment} WHERE item = NEW.item AND id = NEW.id"))
}

fn alter_new_orders(assignment: &str) -> String {
    alter_order("AFTER INSERT ON hotrow_orders", assignment)
}

fn alter_changed_orders(status: &str, assignment: &str) -> String {
    alter_order(&format!("AFTER UPDATE ON hotrow_orders WHEN NEW.status = '{status}'"), assignment)
}

#[test]
fn the_auditor_notices_a_broken_store() {
    let created_at = |time| format!("created_at = coalesce((SELECT {time} FROM hotrow_items WHERE number = item), 0)");
    let after_order = "AFTER INSERT ON hotrow_orders";
    let after_adjustment = "AFTER INSERT ON hotrow_adjustments";
    let sabotages = [
        (
            "promise 3",
            "DROP INDEX hotrow_orders_slot; CREATE INDEX hotrow_orders_slot ON hotrow_orders (item, buyer_hash, slot);"
                .into(),
        ),
        ("promise 1", trigger(after_order, "DELETE FROM hotrow_orders WHERE buyer = 'regular1'")),
        ("promise 5", alter_changed_orders("refunded", "status = 'expired'")),
        ("promise 2", alter_order("AFTER INSERT ON hotrow_orders WHEN NEW.buyer LIKE 'new%'", "id = -id")),
        ("promise 4", trigger(after_order, "UPDATE hotrow_items SET per_buyer_limit = 1")),
        ("an order vanished", trigger(after_order, "DELETE FROM hotrow_orders WHERE status = 'cancelled'")),
        ("over the limit", alter_order("AFTER INSERT ON hotrow_orders WHEN NEW.buyer LIKE 'new%0'", "quantity = 4")),
        ("the wrong price", alter_new_orders("unit_price = unit_price + 1")),
        ("the wrong hold", alter_new_orders("expires_at = expires_at - 1")),
        ("not that of its commit", alter_new_orders("created_at = created_at - 2000000")),
        ("precedes the sale", alter_new_orders(&created_at("starts_at - 1"))),
        ("follows the sale", alter_new_orders(&created_at("ends_at"))),
        ("terms changed", alter_changed_orders("confirmed", "unit_price = 1")),
        ("expired early", alter_changed_orders("cancelled", "status = 'expired'")),
        ("was shortened", alter_changed_orders("reserved", "expires_at = OLD.expires_at - 1")),
        ("not as expected", trigger(after_adjustment, "UPDATE hotrow_adjustments SET expected = expected + 1")),
        ("did not last", trigger(after_adjustment, "UPDATE hotrow_adjustments SET delta = delta + 1")),
        ("contradict each other", trigger(after_order, "UPDATE hotrow_items SET is_public = 1")),
    ];
    for (expected, sabotage) in sabotages {
        // The seeds whose rules change have every kind of write.
        let mut findings = (1..40).step_by(4).flat_map(|seed| audit(&run(seed, &sabotage)));
        assert!(findings.any(|finding| finding.contains(expected)), "`{expected}` was not found after {sabotage}");
    }
}

#[test]
fn the_auditor_notices_broken_variants_and_refunds() {
    let after_write_off = "AFTER INSERT ON hotrow_adjustments WHEN NEW.idempotency_key LIKE 'hotrow/refund/%'";
    let after_count = "AFTER INSERT ON hotrow_adjustments WHEN NEW.on_hand IS NOT NULL";
    let alter_adjustment = |assignment| {
        format!(
            "UPDATE hotrow_adjustments SET {assignment} WHERE item = NEW.item AND idempotency_key = NEW.idempotency_key"
        )
    };
    let after_refund = "AFTER UPDATE ON hotrow_orders WHEN NEW.refunds IS NOT NULL";
    let sabotages = [
        (
            "do not match the rows",
            trigger("AFTER INSERT ON hotrow_orders", "UPDATE hotrow_variants SET sold = sold + 1"),
        ),
        ("the wrong price", alter_new_orders("variant_lines = json_replace(variant_lines, '$[0][2]', 1)")),
        ("restocked the wrong units", trigger(after_write_off, &alter_adjustment("delta = 0"))),
        ("another stock than it met", trigger(after_count, &alter_adjustment("on_hand = 1000"))),
        ("exceed the order", alter_order(after_refund, "refunds = json_replace(refunds, '$[#-1].quantity', 9)")),
        ("counted twice", alter_order(after_refund, "refunds = json_insert(refunds, '$[#]', refunds -> '$[#-1]')")),
    ];
    for (expected, sabotage) in sabotages {
        let mut findings = (WITH_VARIANTS..WITH_VARIANTS + 3).flat_map(|seed| audit(&run(seed, &sabotage)));
        assert!(findings.any(|finding| finding.contains(expected)), "`{expected}` was not found after {sabotage}");
    }
}

/// Gets the item as it was when the request was sent.
type Forgery = fn(&mut SentRequest, &ItemRecord) -> Option<()>;

fn refuse(request: &mut SentRequest, refusal: Refusal) -> Option<()> {
    let (_, answer) = request.answer.as_mut()?;
    *answer = Err(Failure::Refused(refusal));
    Some(())
}

/// Each refusal quotes the item's true figures, and yet the request was one that could be granted.
#[test]
fn the_auditor_notices_a_false_refusal() {
    assert_all_noticed(&[
        ("purchase: new", |request, _| refuse(request, Refusal::SoldOut)),
        ("purchase: new", |request, item| refuse(request, Refusal::InsufficientStock { available: item.available })),
        ("purchase: new", |request, item| refuse(request, Refusal::NotStarted { starts_at: item.rules.starts_at? })),
        ("purchase: new", |request, item| refuse(request, Refusal::Ended { ends_at: item.rules.ends_at? })),
        ("purchase: new", |request, item| {
            let Command::Place(purchase) = &request.command else { return None };
            let held = item.units_held_by(purchase.buyer.as_str());
            refuse(request, Refusal::LimitReached { limit: item.rules.limit?.try_into().ok()?, held })
        }),
        ("purchase: new", |request, _| refuse(request, Refusal::Paused)),
        ("purchase: new", |request, _| {
            let Command::Place(purchase) = &request.command else { return None };
            let variant = purchase.lines.first()?.variant.clone();
            refuse(request, Refusal::VariantSoldOut(variant))
        }),
        ("partial refund: new", |request, _| refuse(request, Refusal::TooManyRefunded { left: 0 })),
        ("purchase: replayed", |request, _| refuse(request, Refusal::KeyReused)),
        ("buyer's purchase: new", |request, _| refuse(request, Refusal::NoSuchItem)),
        ("buyer's purchase: new", |request, _| refuse(request, Refusal::ChallengeRequired)),
        ("buyer's purchase: new", |request, _| refuse(request, Refusal::TooManyReturned(50))),
        ("buyer's cancel: new", |request, _| refuse(request, Refusal::NoSuchItem)),
        ("buyer's cancel: new", |request, _| refuse(request, Refusal::NoSuchOrder)),
        ("confirm: new", |request, _| refuse(request, Refusal::OrderIs(Status::Reserved))),
        ("confirm: new", |request, _| refuse(request, Refusal::OrderIs(Status::Expired))),
        ("extend: new", |request, _| refuse(request, Invalid::new("it is past").into())),
        ("adjust: new", |request, item| refuse(request, Refusal::InsufficientStock { available: item.available })),
        ("adjust: replayed", |request, _| refuse(request, Refusal::KeyReused)),
        ("set: new", |request, item| {
            let Command::Adjust(adjust) = &request.command else { return None };
            let StockChange::To { expected, .. } = adjust.change else { return None };
            if expected.get() != item.available {
                return None;
            }
            refuse(request, Refusal::StockChanged { available: item.available, expected })
        }),
        ("revise: new", |request, _| refuse(request, Invalid::new("they contradict each other").into())),
    ]);
}

/// Each answer stays, and the request becomes one that it does not answer.
#[test]
fn the_auditor_notices_a_false_success() {
    fn ask_instead(request: &mut SentRequest, action: Action) -> Option<()> {
        let Command::Change(change) = &mut request.command else { return None };
        change.action = action;
        Some(())
    }
    assert_all_noticed(&[
        ("purchase: new", |request, _| call_as_buyer(request)),
        ("cancel: new", |request, _| call_as_buyer(request)),
        ("cancel: new", |request, _| {
            ask_instead(request, Action::Refund { scope: RefundScope::Rest(None), restock: true })
        }),
        ("extend: new", |request, _| ask_instead(request, Action::Extend { expires_at: Timestamp(i64::MAX) })),
        ("extend: replayed", |request, _| {
            // Long after its deadline, an expiry leaves the hold reserved.
            request.sent.time = Timestamp(i64::MAX);
            ask_instead(request, Action::Expire)
        }),
        ("set: new", |request, _| {
            let Command::Adjust(adjust) = &mut request.command else { return None };
            let StockChange::To { set, expected } = adjust.change else { return None };
            adjust.change = StockChange::By((set.get() - expected.get()).try_into().ok()?);
            Some(())
        }),
        ("revise: new", |request, _| {
            let Command::Revise(patch) = &mut request.command else { return None };
            patch.price = Some(1.try_into().ok());
            Some(())
        }),
    ]);
}

/// For a purchase, its buyer with no challenge passed. For a change, a stranger to the order.
fn call_as_buyer(request: &mut SentRequest) -> Option<()> {
    match &mut request.command {
        Command::Place(purchase) => purchase.caller = Caller::Buyer { passed_challenge: false },
        Command::Change(change) => change.by = "stranger".parse().ok(),
        Command::Adjust(_) | Command::Revise(_) | Command::EditVariant(_) => return None,
    }
    Some(())
}

/// A forgery can happen to be true, so one request of its kind on which it is noticed is enough.
fn assert_all_noticed(forgeries: &[(&str, Forgery)]) {
    for (position, (kind, forge)) in forgeries.iter().enumerate() {
        let is_noticed = SAMPLE_RUNS.iter().any(|history| {
            history.requests.iter().filter(|request| describe(request) == *kind).any(|request| {
                let mut forged = request.clone();
                let item = &history.states[request.sent.state].items[request.item];
                forge(&mut forged, item).is_some() && check_answer(history, &forged).is_err()
            })
        });
        assert!(is_noticed, "forgery {position}, of `{kind}`, passed");
    }
}

/// The writes stay, and all requests of one kind become ones that cannot have made them.
#[test]
fn the_auditor_notices_a_write_with_no_request_behind_it() {
    let turn_away: Forgery = |request, _| refuse(request, Refusal::KeyReused);
    let forgeries: [(&str, Forgery); 9] = [
        ("purchase: new", turn_away),
        ("poll: replayed", turn_away),
        ("extend: new", turn_away),
        ("set: new", turn_away),
        ("revise: new", turn_away),
        ("cancel: new", |request, _| call_as_buyer(request)),
        ("purchase: new", |request, item| if item.rules.challenge { None } else { call_as_buyer(request) }),
        ("purchase: new", |request, item| {
            let only_the_challenge_forbids = item.rules.public && item.rules.challenge;
            if only_the_challenge_forbids { call_as_buyer(request) } else { None }
        }),
        ("purchase: new", |request, _| {
            // The order is dated before its request, as one would be that slipped in after the sale's end.
            request.sent.time.0 += 100_000;
            Some(())
        }),
    ];
    for (position, (kind, forge)) in forgeries.into_iter().enumerate() {
        // The seeds whose rules change have every kind of write.
        let is_noticed = SAMPLE_RUNS.iter().skip(1).step_by(4).any(|history| {
            let mut forged = history.clone();
            for request in forged.requests.iter_mut().filter(|request| describe(request) == kind) {
                forge(request, &history.states[request.sent.state].items[request.item]);
            }
            audit(&forged).iter().any(|finding| finding.contains("a write that nobody may ask for"))
        });
        assert!(is_noticed, "forgery {position}, of `{kind}`, passed");
    }
}
