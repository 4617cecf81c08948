//! Refunds of a part of an order, and without restock, which these scripts call `scrap`.

use super::check;

#[test]
fn refunds_count_once_and_never_exceed_the_order() {
    check(
        "stock 4",
        "
        buy ann k 4 => confirmed 1
        commit 0 0 4
        refund 1 a 1 => confirmed 1
        refund 1 b 1 => deferred
        commit 1 0 3
        refund 1 a 1 => already confirmed 1
        refund 1 a 2 => KeyReused
        scrap 1 a 1 => KeyReused
        refund 1 b 4 => TooManyRefunded
        scrap 1 b 1 => confirmed 1
        commit 1 0 2
        refund 1 => refunded 1
        commit 3 0 0
        refund 1 => already refunded 1
        scrap 1 => OrderIs refunded
        refund 1 a 1 => already refunded 1
        refund 1 c 1 => TooManyRefunded
        commit 3 0 0",
    );
}

#[test]
fn a_refund_returns_only_its_own_units_to_their_own_variants() {
    check(
        "stock 9 variants adult,vip:3",
        "
        buy ann k adult:2,vip:3 => confirmed 1
        commit 4 0 5 adult:-/0/2 vip:0/0/3
        refund 1 a 1 => Invalid
        refund 1 a adult:3 => TooManyRefunded
        refund 1 a vip:1 => confirmed 1
        commit 5 0 4 adult:-/0/2 vip:1/0/2
        scrap 1 b vip:1,adult:1 => confirmed 1
        commit 5 0 2 adult:-/0/1 vip:1/0/1
        refund 1 c vip:1,vip:1 => TooManyRefunded
        scrap 1 => refunded 1
        commit 5 0 0 adult:-/0/0 vip:1/0/0",
    );
}

#[test]
fn refunded_units_no_longer_count_against_the_limit() {
    check(
        "variants s:9 limit 4",
        "
        buy ann k 2 => confirmed 1
        buy ann j 2 => confirmed 2
        commit 5 0 4 s:5/0/4
        refund 1 a 1 => confirmed 1
        scrap 2 a 1 => confirmed 2
        commit 6 0 2 s:6/0/2
        buy ann i 3 => LimitReached
        buy ann i 2 => confirmed 3
        commit 4 0 4 s:4/0/4",
    );
}

#[test]
fn after_a_hundred_parts_only_the_rest_can_follow() {
    let parts: String =
        (1..=100).map(|n| format!("refund 1 r{n} 1 => confirmed 1\ncommit {n} 0 {}\n", 102 - n)).collect();
    let rest = "refund 1 a 1 => Invalid\nrefund 1 a 2 => refunded 1\ncommit 102 0 0";
    check("stock 102", &format!("buy ann k 102 => confirmed 1\ncommit 0 0 102\n{parts}{rest}"));
}
