//! Stock, keys, limits, the window and the states of an order.

use super::*;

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

#[test]
fn a_pause_refuses_only_new_orders() {
    check(
        "stock 5 hold 10",
        "
        buy ann k 1 => reserved 1
        buy bob k 1 => reserved 2
        commit 3 2 0
        pause => done
        buy cat k 1 => deferred
        commit 3 2 0
        buy cat k 1 => Paused
        buy ann k 1 => already reserved 1
        confirm 1 => confirmed 1
        cancel 2 => cancelled 2
        commit 4 0 1
        resume => done
        commit 4 0 1
        buy cat k 1 => reserved 3
        commit 3 1 1",
    );
}

#[test]
fn a_count_on_hand_includes_the_reserved_units() {
    check(
        "stock 9 hold 10",
        "
        buy ann k 3 => reserved 1
        commit 6 3 0
        count a 2 => MoreReserved
        count a 4 => done
        commit 1 3 0
        confirm 1 => confirmed 1
        commit 1 0 3
        count a 4 => already done
        count a 5 => KeyReused
        add a -5 => KeyReused
        add hotrow/a 1 => Invalid
        commit 1 0 3",
    );
}
