//! A full disk and a damaged row each get an answer that says what to do.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Engine, Shop, assert_mentions, eventually, on_engines, on_every_engine, public_item, tally};

on_every_engine!(a_damaged_row_fails_its_own_requests_for_good);

mod servers {
    use super::*;

    on_engines!(postgres Postgres, mysql Mysql; [a_full_disk_is_not_retried_and_takes_the_store_down]);
}

/// The server's own error for a full disk is raised by a trigger. SQLite's case is in the simulation.
async fn a_full_disk_is_not_retried_and_takes_the_store_down(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 9, "store": "hot"})).await;
    let order = api.buy("a", "ann").await.id();
    let (fill, free) = match engine {
        Engine::Postgres => (
            "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
             CREATE TRIGGER disk BEFORE INSERT ON hotrow_ledger EXECUTE FUNCTION fail()",
            "DROP TRIGGER disk ON hotrow_ledger",
        ),
        _ => (
            "CREATE TRIGGER disk BEFORE INSERT ON hotrow_ledger FOR EACH ROW SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114",
            "DROP TRIGGER disk",
        ),
    };
    shop.hot.run(fill).await;
    let commits = api.statements("hot", "commit").await;
    api.buy("a", "bob").await.expect("unavailable");
    assert_eq!(api.statements("hot", "commit").await, commits + 1.0);
    eventually("the alert's gauge falls", async || api.metric(r#"store_up{store="hot"}"#).await == 0.0).await;
    assert_eq!(api.buy("a", "ann").await.id(), order, "what needs no write goes on");
    api.get("/readyz").await.expect("200");
    shop.hot.run(free).await;
    api.buy("a", "bob").await.expect("201");
}

async fn a_damaged_row_fails_its_own_requests_for_good(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    for id in ["item", "order", "counter", "sound"] {
        api.create(public_item(id, json!({"stock": 1000}))).await;
    }
    let damaged = api.buy("order", "ann").await.id();
    let neighbours = api.fill("order", "b", 30).await;
    let uncounted = api.buy("counter", "ann").await.id();
    // Where the engine allows it, not even UTF-8.
    let junk = match engine {
        Engine::Postgres => "'junk'",
        Engine::Mysql => "x'ff'",
        Engine::Sqlite => "CAST(x'ff' AS TEXT)",
    };
    shop.normal.run(&format!("UPDATE hotrow_items SET currency = {junk} WHERE id = 'item'")).await;
    shop.normal.run(&format!("UPDATE hotrow_orders SET status = {junk} WHERE id = {damaged}")).await;
    shop.normal.run("UPDATE hotrow_items SET reserved = 0 WHERE id = 'counter'").await;

    let (crowd, sound) = tokio::join!(api.crowd("item", "b", 200), api.crowd("sound", "b", 200));
    assert_eq!([tally(&crowd), tally(&sound)], ["data_damaged: 200", "201: 200"]);
    let confirms = neighbours.iter().chain([&damaged]).map(|id| api.change("order", id, "confirm"));
    assert_eq!(tally(&join_all(confirms).await), "200: 30, data_damaged: 1");
    api.change("counter", &uncounted, "confirm").await.expect("data_damaged");

    let order = format!("/v1/items/order/orders/{damaged}");
    for path in
        ["/v1/items/item", "/v1/sales/item", "/v1/items", "/v1/items/order/orders", "/v1/items/order/events", &order]
    {
        let answer = api.get(path).await.expect("data_damaged");
        assert_eq!((answer.status, answer.header("retry-after")), (500, None));
        assert_mentions(answer.text(), &["database administrator"]);
    }
}
