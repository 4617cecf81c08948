//! After the click: confirms, cancels, refunds, expiry and restocks, with the faults that other shops have shipped.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Engine, Instance, Shop, eventually, from_now, on_every_engine, tally};

on_every_engine!(
    a_refund_and_then_a_cancel_return_a_unit_once,
    a_cancel_returns_no_stock_that_was_never_taken,
    expiry_never_cancels_a_paid_order_and_a_late_payment_revives_nothing,
    webhook_and_checkout_both_confirm_and_deduct_once,
    an_item_does_not_stay_sold_out_after_a_cancel,
    a_stale_save_does_not_undo_a_sale,
    an_adjustment_applies_once_and_never_goes_below_zero,
    holds_expire_untouched_and_after_a_restart,
    an_extended_hold_outlives_its_first_deadline,
);

async fn two_instances(engine: Engine, stock: i64, hold_seconds: i64) -> (Shop, Instance, Instance) {
    let (shop, first) = Shop::open(engine).await;
    first
        .create(json!({"id": "a", "stock": stock, "hold_seconds": hold_seconds, "per_buyer_limit": 1, "store": "hot"}))
        .await;
    let second = shop.start().await;
    (shop, first, second)
}

async fn a_refund_and_then_a_cancel_return_a_unit_once(engine: Engine) {
    let (shop, first, second) = two_instances(engine, 5, 600).await;
    let id = first.buy("a", "ann").await.id();
    first.change("a", &id, "refund").await.expect("order_reserved");
    first.change("a", &id, "confirm").await.expect("200");
    first.change("a", &id, "cancel").await.expect("order_confirmed");
    let refunds = join_all((0..10).map(|n| [&first, &second][n % 2].change("a", &id, "refund"))).await;
    assert_eq!(tally(&refunds), "200: 10");
    second.change("a", &id, "cancel").await.expect("order_refunded");
    second.change("a", &id, "confirm").await.expect("order_refunded");
    assert_eq!(first.counts("a").await, [5, 0, 0]);
    shop.audit().await;
}

async fn a_cancel_returns_no_stock_that_was_never_taken(engine: Engine) {
    let (_shop, api) = Shop::open(engine).await;
    for id in ["a", "b"] {
        api.create(json!({"id": id, "stock": 1, "hold_seconds": 600})).await;
    }
    let id = api.buy("a", "ann").await.id();
    api.buy("a", "bob").await.expect("sold_out");
    api.change("a", &(id.parse::<i64>().unwrap() + 1).to_string(), "cancel").await.expect("not_found");
    api.change("b", &id, "cancel").await.expect("not_found");
    assert_eq!([api.counts("a").await, api.counts("b").await], [[0, 1, 0], [1, 0, 0]]);
}

async fn expiry_never_cancels_a_paid_order_and_a_late_payment_revives_nothing(engine: Engine) {
    let (shop, first, second) = two_instances(engine, 100, 2).await;
    let ids = first.fill("a", "b", 100).await;
    // The payments arrive before, around and after the deadline, while both instances sweep.
    let pay = async |(n, id): (usize, &String)| {
        tokio::time::sleep(Duration::from_millis(30 * n as u64)).await;
        if n == 99 {
            eventually("the last hold expires", async || first.counts("a").await[1] == 0).await;
        }
        [&first, &second][n % 2].change("a", id, "confirm").await
    };
    let payments = join_all(ids.iter().enumerate().map(pay)).await;
    assert_eq!(payments[99].outcome(), "order_expired");
    for (order, payment) in first.orders("a").await.iter().zip(&payments) {
        assert_eq!(payment.outcome(), if order["status"] == "confirmed" { "200" } else { "order_expired" });
    }
    let paid = payments.iter().filter(|payment| payment.status == 200).count() as i64;
    assert_eq!(second.counts("a").await, [100 - paid, 0, paid]);
    shop.audit().await;
}

async fn webhook_and_checkout_both_confirm_and_deduct_once(engine: Engine) {
    let (shop, webhook, checkout) = two_instances(engine, 60, 600).await;
    let ids = webhook.fill("a", "b", 40).await;
    let confirm = async |api: &Instance, id: &String, reference| {
        api.post(&format!("/v1/items/a/orders/{id}/confirm"), json!({"reference": reference})).await.expect("200")
    };
    let both = async |id| tokio::join!(confirm(&webhook, id, "webhook"), confirm(&checkout, id, "checkout"));
    for (one, other) in join_all(ids.iter().map(both)).await {
        assert_eq!(one.json, other.json);
    }
    assert_eq!(checkout.counts("a").await, [20, 0, 40]);
    // The reference that the confirm set does not make the first request look like another.
    assert_eq!(webhook.buy("a", "b0").await.expect("201")["status"], "confirmed");
    shop.audit().await;
}

async fn an_item_does_not_stay_sold_out_after_a_cancel(engine: Engine) {
    let (_shop, first, second) = two_instances(engine, 1, 600).await;
    for round in 0..5 {
        let id = second.place("a", &format!("k{round}"), json!({"buyer": "ann"})).await.expect("201").id();
        assert_eq!(tally(&second.crowd("a", "late", 40).await), "sold_out: 40");
        first.change("a", &id, "cancel").await.expect("200");
    }
}

async fn a_stale_save_does_not_undo_a_sale(engine: Engine) {
    let (shop, admin, api) = two_instances(engine, 10, 600).await;
    let seen = admin.counts("a").await[0];
    api.buy("a", "ann").await.expect("201");
    admin.adjust("a", "save", json!({"set": 10, "expected": seen})).await.expect("stock_changed");
    admin.patch("a", json!({"title": "New", "stock": seen})).await.expect("invalid_request");
    assert_eq!(admin.adjust("a", "save", json!({"set": 20, "expected": 9})).await.expect("201")["delta"], 11);
    api.buy("a", "bob").await.expect("201");
    admin.adjust("a", "save", json!({"set": 20, "expected": 9})).await.expect("201");
    assert_eq!(api.counts("a").await, [19, 2, 0]);
    shop.audit().await;
}

async fn an_adjustment_applies_once_and_never_goes_below_zero(engine: Engine) {
    let (shop, first, second) = two_instances(engine, 0, 600).await;
    let apis = [&first, &second];
    let same = join_all((0..10).map(|n| apis[n % 2].adjust("a", "restock", json!({"delta": 7})))).await;
    assert_eq!(same.iter().filter(|it| it.status == 201 && it.header("idempotent-replayed").is_none()).count(), 1);
    first.adjust("a", "restock", json!({"delta": 8})).await.expect("key_reused");
    let take = async |n: usize| apis[n % 2].adjust("a", &format!("k{n}"), json!({"delta": -2})).await;
    assert_eq!(tally(&join_all((0..10).map(take)).await), "201: 3, insufficient_stock: 7");
    first.adjust("a", "huge", json!({"delta": 9007199254740991i64})).await.expect("invalid_request");
    assert_eq!(first.counts("a").await, [1, 0, 0]);
    shop.audit().await;
}

async fn holds_expire_untouched_and_after_a_restart(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "many", "stock": 4500, "hold_seconds": 3})).await;
    api.create(json!({"id": "one", "stock": 1, "hold_seconds": 1, "store": "hot"})).await;
    api.fill("many", "b", 4500).await;
    let order = api.buy("one", "ann").await;
    drop(api);

    let api = shop.start().await;
    // Asked of the databases, so that no request touches the items.
    let reserved = "SELECT reserved FROM hotrow_items WHERE placement = 'active'";
    eventually("all expire", async || shop.normal.number(reserved).await + shop.hot.number(reserved).await == 0).await;
    let expired = &api.buy("one", "ann").await.expect("order_expired")["order"];
    assert_eq!((&expired["status"], &expired["expires_at"]), (&json!("expired"), &order["expires_at"]));
    assert_eq!(api.counts("many").await, [4500, 0, 0]);
    shop.audit().await;
}

async fn an_extended_hold_outlives_its_first_deadline(engine: Engine) {
    let (shop, api, _other) = two_instances(engine, 2, 3).await;
    let kept = api.buy("a", "ann").await.id();
    let lapsed = api.buy("a", "bob").await.id();
    let extend = async |id: &str, seconds| {
        api.post(&format!("/v1/items/a/orders/{id}/extend"), json!({"expires_at": from_now(seconds)})).await
    };
    let extended = extend(&kept, 900).await.expect("200");
    assert_eq!(extend(&kept, 600).await.json, extended.json, "an extension that arrives late shortens nothing");
    extend(&kept, -5).await.expect("invalid_request");
    eventually("the other hold expires", async || api.counts("a").await == [1, 1, 0]).await;
    extend(&lapsed, 900).await.expect("order_expired");
    api.change("a", &kept, "confirm").await.expect("200");
    shop.audit().await;
}
