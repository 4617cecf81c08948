//! Tables of scenarios fed to one checker, and seeded properties of any batch.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::domain::{
    Action, Adjust, Caller, Change, Invalid, Patch, Placement, Purchase, Role, Rules, Status, StockChange,
};

fn number<T: TryFrom<i64, Error = Invalid>>(text: &str) -> T {
    text.parse::<i64>().unwrap().try_into().unwrap()
}

fn second(text: &str) -> Timestamp {
    Timestamp(text.parse::<i64>().unwrap() * 1_000_000)
}

/// `stock 5 limit 2 hold 10 from 100 to 200 public challenge`, at second 0.
fn item(text: &str) -> Snapshot {
    let mut rules = Rules::default();
    let mut stock = number("0");
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        let mut value = || words.next().unwrap();
        match word {
            "stock" => stock = number(value()),
            "limit" => rules.per_buyer_limit = Some(number(value())),
            "hold" => rules.hold_seconds = Some(number(value())),
            "from" => rules.starts_at = Some(second(value())),
            "to" => rules.ends_at = Some(second(value())),
            "public" => rules.public = true,
            "challenge" => rules.challenge = true,
            _ => panic!("{word}"),
        }
    }
    let item = Item {
        id: "item".parse().unwrap(),
        number: ItemNumber(1),
        first_stock: stock,
        counters: Counters::available(stock.get()),
        version: 0,
        rules,
        rules_revision: 0,
        placement: Placement::new(Role::Active, 0, None),
    };
    Snapshot::of(item, Timestamp(0))
}

fn command(text: &str) -> Command {
    let place = |buyer: &str, key: &str, quantity, caller| {
        let buyer = buyer.parse().unwrap();
        let key = key.parse().unwrap();
        Command::Place(Purchase { buyer, key, quantity: number(quantity), reference: None, caller })
    };
    let change = |id: &str, action, by: Option<&str>| {
        Command::Change(Change { order: id.parse().unwrap(), action, by: by.map(|buyer| buyer.parse().unwrap()) })
    };
    let adjust = |key: &str, change| Command::Adjust(Adjust { key: key.parse().unwrap(), change, reason: None });
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["buy", buyer, key, quantity] => place(buyer, key, quantity, Caller::Shop),
        ["browser", buyer, key] => place(buyer, key, "1", Caller::Buyer { passed_challenge: false }),
        ["solved", buyer, key] => place(buyer, key, "1", Caller::Buyer { passed_challenge: true }),
        ["confirm", id] => change(id, Action::Confirm { reference: None }, None),
        ["cancel", id] => change(id, Action::Cancel, None),
        ["cancel", id, "as", buyer] => change(id, Action::Cancel, Some(buyer)),
        ["refund", id] => change(id, Action::Refund, None),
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
    snapshot.adjustments.extend(batch.adjustment.clone());
    batch.revised.iter().for_each(|revised| snapshot.item.rules = revised.0.rules.clone());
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

/// A line is `command => verdict`. `commit A R S` ends a batch and checks the counters, and `at N` sets the clock.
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
            assert_eq!(format!("{available} {reserved} {sold}"), counts);
        } else {
            batch.push(line.split_once("=>").unwrap());
        }
    }
    assert!(batch.is_empty(), "the script must end in a commit");
}

#[test]
fn stock_goes_to_the_first_who_fit_and_nobody_is_refused_on_uncommitted_writes() {
    check(
        "stock 5",
        "
        buy ann k 6 => InsufficientStock
        buy bob k 3 => confirmed 1
        buy cat k 3 => deferred
        buy dan k 2 => confirmed 2
        buy eve k 1 => deferred
        commit 0 0 5
        buy cat k 3 => SoldOut
        buy bob k 3 => already confirmed 1
        commit 0 0 5",
    );
}

#[test]
fn a_key_is_one_order_of_one_buyer() {
    check(
        "stock 9",
        "
        buy ann k 1 => confirmed 1
        buy ann k 1 => deferred
        buy ann k 99 => deferred
        buy bob k 1 => confirmed 2
        buy ann j 1 => confirmed 3
        commit 6 0 3
        buy ann k 1 => already confirmed 1
        buy ann k 99 => KeyReused
        commit 6 0 3",
    );
}

#[test]
fn a_limit_counts_the_units_that_a_buyer_still_holds() {
    check(
        "stock 9 limit 2 hold 10",
        "
        buy ann a 3 => LimitReached
        buy ann b 1 => reserved 1
        buy ann c 1 => reserved 2
        buy ann d 1 => deferred
        commit 7 2 0
        buy ann d 1 => LimitReached
        cancel 1 => cancelled 1
        commit 8 1 0
        buy ann d 1 => reserved 3
        buy ann b 1 => already cancelled 1
        commit 7 2 0",
    );
}

#[test]
fn the_window_includes_its_start_and_not_its_end() {
    check(
        "stock 9 from 100 to 200",
        "
        at 99
        buy ann k 1 => NotStarted
        commit 9 0 0
        at 100
        buy ann k 1 => confirmed 1
        commit 8 0 1
        at 200
        buy bob k 1 => Ended
        buy ann k 1 => already confirmed 1
        refund 1 => refunded 1
        commit 9 0 0",
    );
}

#[test]
fn every_action_in_every_state() {
    let actions = ["confirm 1", "cancel 1", "refund 1", "extend 1 99", "expire 1"];
    let states = [
        ("", ["confirmed 1", "cancelled 1", "OrderIs reserved", "reserved 1", "expired 1"]),
        (
            "confirm 1",
            ["already confirmed 1", "OrderIs confirmed", "refunded 1", "OrderIs confirmed", "already confirmed 1"],
        ),
        (
            "cancel 1",
            [
                "OrderIs cancelled",
                "already cancelled 1",
                "OrderIs cancelled",
                "OrderIs cancelled",
                "already cancelled 1",
            ],
        ),
        ("expire 1", ["OrderIs expired", "OrderIs expired", "OrderIs expired", "OrderIs expired", "already expired 1"]),
        (
            "confirm 1,refund 1",
            ["OrderIs refunded", "OrderIs refunded", "already refunded 1", "OrderIs refunded", "already refunded 1"],
        ),
    ];
    for (path, verdicts) in states {
        let mut snapshot = item("stock 1 hold 10");
        for step in ["buy ann k 1"].into_iter().chain(path.split_terminator(',')) {
            let batch = decide_on(&snapshot, &[command(step)]).batch;
            commit(&mut snapshot, &batch);
            snapshot.now = second("10");
        }
        let found = actions.map(|action| describe(&decide_on(&snapshot, &[command(action)]).verdicts[0]));
        assert_eq!(found, verdicts, "after {path:?}");
    }
}

#[test]
fn a_hold_expires_only_when_it_is_due_and_changes_once_in_a_batch() {
    check(
        "stock 2 hold 10",
        "
        buy ann k 1 => reserved 1
        buy bob k 1 => reserved 2
        commit 0 2 0
        at 9
        expire 1 => already reserved 1
        extend 2 9 => Invalid
        extend 2 20 => reserved 2
        cancel 3 => NoSuchOrder
        commit 0 2 0
        at 10
        confirm 1 => confirmed 1
        expire 1 => deferred
        expire 2 => already reserved 2
        extend 2 15 => already reserved 2
        commit 0 1 1",
    );
}

#[test]
fn stock_and_rules_change_in_a_batch_of_their_own() {
    check(
        "stock 2",
        "
        buy ann k 1 => confirmed 1
        add r 5 => deferred
        limit 1 => deferred
        commit 1 0 1
        add s -2 => InsufficientStock
        set s 9 if 2 => StockChanged
        add s 9007199254740990 => Invalid
        add r 5 => done
        buy bob k 1 => deferred
        commit 6 0 1
        add r 5 => already done
        set r 6 if 1 => KeyReused
        limit 1 => done
        commit 6 0 1
        limit 1 => already done
        buy ann j 1 => LimitReached
        commit 6 0 1",
    );
}

#[test]
fn a_buyer_sees_only_public_items_and_their_own_orders() {
    check(
        "stock 5",
        "
        solved ann k => NoSuchItem
        cancel 1 as ann => NoSuchItem
        commit 5 0 0",
    );
    check(
        "stock 5 limit 2 hold 10 public challenge",
        "
        browser ann k => ChallengeRequired
        solved ann k => reserved 1
        buy bob k 1 => reserved 2
        commit 3 2 0
        browser ann k => already reserved 1
        cancel 2 as ann => NoSuchOrder
        cancel 1 as ann => cancelled 1
        commit 4 1 0",
    );
}

#[test]
fn a_buyer_cannot_order_and_cancel_for_ever() {
    let churn: String = (1..=50)
        .map(|n| format!("browser ann k{n} => reserved {n}\ncommit 0 1 0\ncancel {n} => cancelled {n}\ncommit 1 0 0\n"))
        .collect();
    check(
        "stock 1 limit 1 hold 10 public",
        &(churn + "browser ann k => TooManyReturned\nbuy ann k 1 => reserved 51\ncommit 0 1 0"),
    );
}

fn any_command() -> impl Strategy<Value = Command> {
    prop_oneof![
        8 => "buy [a-d] [k-n] [1-3]",
        6 => "(confirm|cancel|refund|expire) [1-9]",
        1 => "extend [1-9] [1-9]",
        1 => "add [r-t] -?[1-4]",
        1 => "limit [1-5]",
    ]
    .prop_map(|text| command(&text))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2027), cases: 500, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_batch_keeps_the_promises(
        rules in "stock [0-9]( limit [1-4])?( hold [1-3])?",
        batches in prop::collection::vec(prop::collection::vec(any_command(), 1..12), 1..10),
    ) {
        let mut snapshot = item(&rules);
        for commands in batches {
            let Decision { batch, verdicts } = decide_on(&snapshot, &commands);
            prop_assert_ne!(&verdicts[0], &Verdict::Deferred, "the head of the lane always moves");
            for (command, verdict) in commands.iter().zip(&verdicts) {
                if matches!(verdict, Verdict::Refused(_) | Verdict::Replayed(_)) {
                    let alone = decide_on(&snapshot, std::slice::from_ref(command));
                    prop_assert_eq!(verdict, &alone.verdicts[0], "it rests on committed state");
                }
            }
            let written = verdicts.iter().filter(|verdict| matches!(verdict, Verdict::Written(_))).count();
            prop_assert_eq!(batch.events.iter().map(Event::count).sum::<usize>(), written);

            commit(&mut snapshot, &batch);
            snapshot.now = snapshot.now + std::time::Duration::from_secs(1);
            let Snapshot { item, orders, adjustments, .. } = &snapshot;
            let units = |wanted: &dyn Fn(&Order) -> bool| orders.iter().filter(|it| wanted(it)).map(|it| it.quantity.get()).sum::<i64>();
            let stock = item.first_stock.get() + adjustments.iter().map(|it| it.request.change.delta()).sum::<i64>();
            let reserved = units(&|it| it.status == Status::Reserved);
            let sold = units(&|it| it.status == Status::Confirmed);
            prop_assert_eq!(item.counters, Counters { available: stock - reserved - sold, reserved, sold });
            prop_assert!(item.counters.available >= 0);
            for Standing { buyer, held, .. } in &snapshot.standings {
                prop_assert_eq!(*held, units(&|it| it.buyer == *buyer && it.status.holds_units() && !it.slot.is_for_first_order()));
            }
            for new in &batch.placed {
                let held = units(&|it| it.buyer == new.buyer && it.status.holds_units());
                prop_assert!(item.rules.per_buyer_limit.is_none_or(|limit| held <= limit.get()));
                let clashes = |it: &&Arc<Order>| (it.buyer == new.buyer && it.key == new.key) || it.slot == new.slot;
                prop_assert_eq!(orders.iter().filter(clashes).count(), 1);
            }
        }
    }
}
