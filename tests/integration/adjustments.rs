//! Counting the shelf, and the list of an item's adjustments.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Engine, Shop, assert_covers, on_every_engine};

on_every_engine!(a_count_of_the_shelf_includes_the_holds, the_list_has_each_adjustment_once);

async fn a_count_of_the_shelf_includes_the_holds(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let other = shop.start().await;
    api.create(json!({"id": "a", "stock": 10, "hold_seconds": 600})).await;
    let order = api.place("a", "k", json!({"buyer": "ann", "quantity": 3})).await.id();
    api.adjust("a", "count", json!({"on_hand": 2})).await.expect("insufficient_stock");
    assert_eq!(api.adjust("a", "count", json!({"on_hand": 5})).await.expect("201")["delta"], -5);
    assert_eq!(api.counts("a").await, [2, 3, 0]);

    api.change("a", &order, "confirm").await.expect("200");
    assert_eq!(other.adjust("a", "count", json!({"on_hand": 5})).await["delta"], -5, "a replay counts nothing again");
    other.adjust("a", "count", json!({"on_hand": 6})).await.expect("key_reused");
    for on_hand in 20..30 {
        let count = async |n: usize| {
            [&api, &other][n].adjust("a", &format!("{on_hand}/{n}"), json!({"on_hand": on_hand})).await.expect("201")
        };
        tokio::join!(count(0), count(1));
        assert_eq!(api.counts("a").await, [on_hand, 0, 3], "two counts at once do not add up");
    }
    shop.audit().await;
}

async fn the_list_has_each_adjustment_once(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 1})).await;
    api.adjust("a", "z first", json!({"delta": 4, "reason": "found"})).await.expect("201");
    join_all((0..9).map(async |n| api.adjust("a", &format!("k {n}"), json!({"delta": 1})).await.expect("201"))).await;
    api.adjust("a", "hotrow/mine", json!({"delta": 1})).await.expect("invalid_request");
    shop.normal.run("UPDATE hotrow_adjustments SET created_at = 9000000000000000 WHERE delta = 1").await;

    let listed = api.pages("/v1/items/a/adjustments", 2).await;
    assert_covers(&listed[0], json!({"key": "z first", "delta": 4, "reason": "found", "variant": null}));
    assert_covers(&listed[1..].into(), (0..9).map(|n| json!({"key": format!("k {n}")})).collect());
    api.get("/v1/items/a/adjustments?after=x").await.expect("invalid_request");
}
