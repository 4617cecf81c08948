//! Variants: their own stock, the capacity and the limit that they share, and orders of several lines.

use super::check;

#[test]
fn a_sold_out_size_does_not_hold_up_the_others() {
    check(
        "variants s:1,m:3",
        "
        buy ann k s:1 => confirmed 1
        buy bob k s:1 => deferred
        buy cat k m:1 => confirmed 2
        commit 2 0 2 s:0/0/1 m:2/0/1
        buy bob k s:1 => VariantSoldOut
        buy dan k m:1,s:1 => VariantSoldOut
        buy eve k m:3 => InsufficientVariantStock
        buy fay k m:2 => confirmed 3
        buy gus k 1 => Invalid
        buy gus k xl:1 => Invalid
        commit 0 0 4 s:0/0/1 m:0/0/3",
    );
}

#[test]
fn one_size_on_two_lines_slips_past_neither_the_stock_nor_the_limit() {
    check(
        "variants s:1,m:9 limit 2",
        "
        buy ann k s:1,s:1 => InsufficientVariantStock
        buy ann k m:1,m:1,m:1 => LimitReached
        buy ann k m:1,m:1 => confirmed 1
        buy ann j s:1 => deferred
        commit 8 0 2 s:1/0/0 m:7/0/2
        buy ann j s:1 => LimitReached
        buy ann k m:2 => already confirmed 1
        buy ann k m:1,s:1 => KeyReused
        commit 8 0 2 s:1/0/0 m:7/0/2",
    );
}

#[test]
fn ticket_types_share_a_hall() {
    check(
        "stock 4 variants adult,vip:2 hold 10",
        "
        buy ann k adult:3 => reserved 1
        buy bob k vip:2 => deferred
        commit 1 3 0 adult:-/3/0 vip:2/0/0
        buy bob k vip:2 => InsufficientStock
        buy cat k vip:1 => reserved 2
        commit 0 4 0 adult:-/3/0 vip:1/1/0
        buy dan k vip:1 => SoldOut
        cancel 1 => cancelled 1
        confirm 2 => confirmed 2
        commit 3 0 1 adult:-/0/0 vip:1/0/1
        add a@adult 1 => Invalid
        add a@vip 5 => done
        commit 3 0 1 adult:-/0/0 vip:6/0/1
        set b 10 if 3 => done
        commit 10 0 1 adult:-/0/0 vip:6/0/1",
    );
}

#[test]
fn without_a_capacity_the_items_counters_are_its_variants_sums() {
    check(
        "variants s:1",
        "
        buy ann k 1 => confirmed 1
        commit 0 0 1 s:0/0/1
        add a 1 => Invalid
        add a@s -1 => InsufficientVariantStock
        set a@s 3 if 1 => StockChanged
        variant s:1 => VariantExists
        variant m => Invalid
        variant m:4 => done
        commit 4 0 1 s:0/0/1 m:4/0/0
        buy ann k 1 => already confirmed 1
        buy bob k 1 => Invalid
        count a@s 2 => done
        commit 6 0 1 s:2/0/1 m:4/0/0",
    );
}

#[test]
fn a_plain_item_has_and_gets_no_variant() {
    check(
        "stock 1",
        "
        buy ann k s:1 => Invalid
        variant s:1 => Invalid
        commit 1 0 0",
    );
}
