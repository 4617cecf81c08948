//! Pausing a sale, finding items by a prefix, and currencies.

use serde_json::json;

use crate::support::{Engine, Shop, assert_covers, eventually, from_now, on_every_engine, public_item, tally};

on_every_engine!(a_pause_stops_new_orders_on_every_instance_at_once, a_prefix_is_plain_text);

async fn a_pause_stops_new_orders_on_every_instance_at_once(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let other = shop.start().await;
    let created = api.create(public_item("a", json!({"stock": 1_000_000, "ends_at": from_now(900)}))).await;
    // A lane this busy no longer reads the rules before it commits.
    let holds = other.fill("a", "early", 3000).await;
    api.patch("a", json!({"paused": true})).await.expect("200");
    assert_eq!(tally(&other.crowd("a", "late", 50).await), "paused: 50");
    eventually("buyers see it", async || other.get("/v1/sales/a").await["state"] == "paused").await;

    other.buy("a", "early0").await.expect("201");
    other.change("a", &holds[0], "confirm").await.expect("200");
    other.change("a", &holds[1], "cancel").await.expect("200");
    assert_eq!(api.patch("a", json!({"paused": false})).await["ends_at"], created["ends_at"]);
    assert_eq!(tally(&other.crowd("a", "late", 50).await), "201: 50");
    shop.audit().await;
}

async fn a_prefix_is_plain_text(engine: Engine) {
    let (_shop, api) = Shop::open(engine).await;
    for id in ["A_1", "a", "a%", "a_", "a_1", "a_2", "a_é", "ab", "b"] {
        api.create(json!({"id": id, "stock": 1})).await;
    }
    let cases: [(&str, &[&str]); 4] =
        [("a_", &["a_", "a_1", "a_2", "a_é"]), ("a%25", &["a%"]), ("b", &["b"]), ("c", &[])];
    for (prefix, ids) in cases {
        let items = api.pages(&format!("/v1/items?prefix={prefix}"), 2).await;
        assert_covers(&items.into(), ids.iter().map(|id| json!({"id": id})).collect());
    }
}

#[tokio::test]
async fn minor_digits_follow_iso_4217() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    let two = ["eur", "HUF", "IDR", "COP", "PKR", "RSD"].map(|code| (code, Some(2)));
    for (code, digits) in two.into_iter().chain([("IQD", Some(3)), ("JPY", Some(0)), ("ZZZ", None)]) {
        let fields = json!({"currency": code.to_uppercase(), "minor_digits": digits});
        assert_covers(&api.create(public_item(code, json!({"currency": code}))).await.json, fields.clone());
        assert_covers(&api.get(&format!("/v1/sales/{code}")).await.json, fields);
    }
}
