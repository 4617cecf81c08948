//! Refunds of a part of an order, and without restock.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Engine, Shop, assert_covers, on_every_engine, tally};

on_every_engine!(
    a_partial_refund_restocks_only_its_units_and_only_once,
    a_refund_without_restock_reaches_no_stock,
    racing_refunds_never_exceed_the_order,
    a_replay_of_an_order_without_units_is_no_sale,
);

async fn a_partial_refund_restocks_only_its_units_and_only_once(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "gig", "stock": 10, "per_buyer_limit": 4})).await;
    let four = json!({"buyer": "ann", "quantity": 4});
    let id = api.place("gig", "k", four.clone()).await.id();
    for _ in 0..2 {
        let refunded = api.refund("gig", &id, "r1", json!({"quantity": 1})).await.expect("200");
        assert_covers(&refunded.json, json!({"status": "confirmed", "quantity": 4, "refunded": 1}));
        assert_eq!(api.counts("gig").await, [7, 0, 3]);
    }
    api.refund("gig", &id, "r1", json!({"quantity": 2})).await.expect("key_reused");
    api.refund("gig", &id, "r1", json!({})).await.expect("key_reused");
    api.refund("gig", &id, "r2", json!({"quantity": 4})).await.expect("too_many_refunded");
    api.refund("gig", &id, "r2", json!({"quantity": null})).await.expect("invalid_request");
    api.post(&format!("/v1/items/gig/orders/{id}/refund"), json!({"quantity": 1})).await.expect("invalid_request");
    assert_eq!(api.place("gig", "k", four).await.expect("201")["refunded"], 1);

    // The refunded units no longer count against the limit, whether a first or a later order had them.
    api.refund("gig", &id, "r2", json!({"quantity": 1})).await.expect("200");
    let second = api.place("gig", "k2", json!({"buyer": "ann", "quantity": 2})).await.id();
    api.place("gig", "k3", json!({"buyer": "ann"})).await.expect("limit_reached");
    api.refund("gig", &second, "r1", json!({"quantity": 1})).await.expect("200");
    api.place("gig", "k3", json!({"buyer": "ann"})).await.expect("201");

    assert_covers(&api.change("gig", &id, "refund").await.json, json!({"status": "refunded", "refunded": 4}));
    api.refund("gig", &id, "r1", json!({"quantity": 1})).await.expect("200");
    assert_eq!(api.counts("gig").await, [8, 0, 2]);
    let events = api.pages("/v1/items/gig/events", 100).await;
    let of_order = events.into_iter().filter(|event| event["order_id"] == id).skip(1).collect();
    let part = json!({"type": "order.partly_refunded", "quantity": 1, "restock": true});
    assert_covers(&of_order, json!([part, part, {"type": "order.refunded", "quantity": 2}]));
    shop.audit().await;
}

async fn a_refund_without_restock_reaches_no_stock(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "plain", "stock": 3})).await;
    let id = api.place("plain", "k", json!({"buyer": "ann", "quantity": 3})).await.id();
    for _ in 0..2 {
        api.refund("plain", &id, "r", json!({"restock": false})).await.expect("200");
        assert_eq!(api.counts("plain").await, [0, 0, 0]);
    }
    api.change("plain", &id, "refund").await.expect("order_refunded");
    api.buy("plain", "bob").await.expect("sold_out");

    for (item, capacity) in [("own", None), ("shared", Some(9))] {
        let variants = json!([{"id": "S", "stock": 3}, {"id": "M", "stock": 6}]);
        api.create(json!({"id": item, "stock": capacity, "variants": variants})).await;
        let lines = json!([{"variant": "S", "quantity": 3}, {"variant": "M", "quantity": 2}]);
        let id = api.place(item, "k", json!({"buyer": "ann", "lines": lines})).await.id();
        api.refund(item, &id, "r", json!({"quantity": 1})).await.expect("invalid_request");
        api.refund(item, &id, "r", json!({"lines": [{"variant": "M", "quantity": 3}]}))
            .await
            .expect("too_many_refunded");
        api.refund(item, &id, "torn", json!({"lines": [{"variant": "S"}], "restock": false})).await.expect("200");
        let order = api.refund(item, &id, "too big", json!({"lines": [{"variant": "M"}]})).await.expect("200");
        assert_covers(&order.json, json!({"refunded": 2, "lines": [{"refunded": 1}, {"refunded": 1}]}));
        assert_eq!(api.variant_counts(item).await, [[0, 0, 2], [5, 0, 1]]);
        assert_eq!(api.counts(item).await, [5, 0, 3]);
    }
    shop.audit().await;
}

async fn racing_refunds_never_exceed_the_order(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let other = shop.start().await;
    api.create(json!({"id": "gig", "stock": 5})).await;
    let id = api.place("gig", "k", json!({"buyer": "ann", "quantity": 5})).await.id();
    // Each key goes to both instances.
    let refund =
        async |n: usize| [&api, &other][n % 2].refund("gig", &id, &format!("r{}", n / 2), json!({"quantity": 1})).await;
    assert_eq!(tally(&join_all((0..20).map(refund)).await), "200: 10, too_many_refunded: 10");
    assert_eq!(api.counts("gig").await, [5, 0, 0]);
    shop.audit().await;
}

async fn a_replay_of_an_order_without_units_is_no_sale(engine: Engine) {
    let (_shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 5, "hold_seconds": 600})).await;
    for (status, verbs) in [("cancelled", &["cancel"][..]), ("refunded", &["confirm", "refund"])] {
        let id = api.buy("a", status).await.id();
        for verb in verbs {
            api.change("a", &id, verb).await.expect("200");
        }
        let problem = json!({"status": 409, "code": format!("order_{status}"), "order": {"id": id, "status": status}});
        assert_covers(&api.buy("a", status).await.json, problem.clone());
        let bulk = api.post("/v1/order-batches", json!({"orders": [{"item": "a", "buyer": status, "key": "k"}]})).await;
        assert_covers(&bulk["results"], json!([{"status": 409, "problem": problem}]));
    }
    assert_eq!(api.counts("a").await, [5, 0, 0]);
}
