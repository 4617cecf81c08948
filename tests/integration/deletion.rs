//! Deleting an item, also while it sells or moves, and when the instance dies half way.

use hotrow::domain::moves::Goal;
use hotrow::migrator::{MoveError, Mover};
use hotrow::store::delete_item;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::{
    API_KEY, Cut, Engine, Proxy, Shop, assert_covers, assert_mentions, eventually, on_every_engine, public_item, tally,
};

on_every_engine!(
    only_an_item_without_live_orders_goes_unasked,
    an_id_comes_back_with_nothing_of_the_old_item,
    an_order_and_a_deletion_never_both_succeed,
    a_deletion_ends_a_move_at_every_step,
);

/// Only the marks of deleted numbers may stay.
async fn assert_empty(shop: &Shop) {
    for database in [&shop.normal, &shop.hot] {
        for table in ["items", "variants", "orders", "standings", "ledger", "adjustments", "pins"] {
            assert_eq!(database.number(&format!("SELECT count(*) FROM hotrow_{table}")).await, 0, "{table}");
        }
        assert_eq!(database.number("SELECT count(title) FROM hotrow_details").await, 0);
    }
    shop.audit().await;
}

async fn only_an_item_without_live_orders_goes_unasked(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let delete = async || api.send("DELETE", "/v1/items/a", &[], "").await;
    api.create(json!({"id": "a", "stock": 5, "hold_seconds": 600})).await;
    let order = api.buy("a", "ann").await.id();
    api.signed_in(Some(API_KEY)).delete("a").await.expect("forbidden");
    api.delete("a").await.expect("item_has_orders");
    api.change("a", &order, "confirm").await.expect("200");
    delete().await.expect("item_has_orders");
    api.change("a", &order, "refund").await.expect("200");
    delete().await.expect("204");
    delete().await.expect("not_found");
    assert_empty(&shop).await;
}

async fn an_id_comes_back_with_nothing_of_the_old_item(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let other = shop.start().await;
    for (store, moved_to, buyers) in [("normal", "hot", 12_000), ("normal", "normal", 5), ("hot", "normal", 5)] {
        let title = format!("{store} to {moved_to}");
        let fields = json!({"stock": 99_999, "title": title, "store": store, "variants": [{"id": "only"}]});
        api.create(public_item("a", fields)).await;
        eventually("the new item shows", async || other.get("/v1/sales/a").await["title"] == title).await;
        assert_covers(&other.get("/v1/items/a/events").await["data"], json!([]));
        for key in ["k", "k2"] {
            let order = other.place("a", key, json!({"buyer": "ann"})).await.expect("201");
            assert_eq!(order.header("idempotent-replayed"), None);
            other.change("a", &order.id(), "confirm").await.expect("200");
        }
        other.place("a", "k3", json!({"buyer": "ann"})).await.expect("limit_reached");
        api.patch("a", json!({"public": false, "hold_seconds": null})).await.expect("200");
        api.adjust("a", "restock", json!({"delta": 1})).await.expect("201");
        other.fill("a", "b", buyers).await;
        assert_eq!(other.counts("a").await[2], buyers as i64 + 2);
        shop.migrator(&["move", "a", "--to", moved_to]).await.exits(0);
        shop.migrator(&["pin", "a"]).await.exits(0);

        api.delete("a").await.expect("204");
        other.buy("a", "ann").await.expect("not_found");
        other.get("/v1/items/a/events").await.expect("not_found");
        assert_empty(&shop).await;
    }
}

async fn an_order_and_a_deletion_never_both_succeed(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let other = shop.start().await;
    for round in 0..20 {
        api.create(json!({"id": "a", "stock": 99, "store": "hot"})).await;
        let order = async {
            tokio::time::sleep(std::time::Duration::from_millis(round / 2)).await;
            other.buy("a", "ann").await
        };
        let (order, deletion) = tokio::join!(order, api.send("DELETE", "/v1/items/a", &[], ""));
        if order.status == 201 {
            deletion.expect("item_has_orders");
            api.delete("a").await.expect("204");
        } else {
            assert_eq!(tally([&order, &deletion]), "204: 1, not_found: 1");
        }
    }
    assert_empty(&shop).await;
}

async fn a_deletion_ends_a_move_at_every_step(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let stores = shop.stores().await;
    let item = json!({"id": "a", "stock": 99, "title": "A", "variants": [{"id": "only"}]});
    for steps_taken in 0.. {
        api.create(item.clone()).await;
        api.fill("a", "old", 5).await;
        let mut mover = Mover::new(stores.clone(), "a".parse().unwrap(), Goal::MoveTo("hot".parse().unwrap()), None);
        for _ in 0..steps_taken {
            let step = mover.plan().await.unwrap();
            if mover.take(step).await.unwrap().is_some() {
                return assert!(steps_taken > 6);
            }
        }
        let late_step = mover.plan().await.unwrap();
        api.delete("a").await.expect("204");
        assert_empty(&shop).await;

        // The migrator wakes when the id belongs to a new item.
        api.create(item.clone()).await;
        api.buy("a", "new").await.expect("201");
        drop(mover.take(late_step).await);
        assert_eq!(mover.run(&CancellationToken::new(), |_| ()).await, Err(MoveError::NoSuchItem));
        assert_eq!(shop.hot.number("SELECT count(*) FROM hotrow_items").await, 0, "after {steps_taken} steps");
        assert_eq!(api.counts("a").await, [98, 0, 1]);
        api.delete("a").await.expect("204");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn another_instance_finishes_what_a_dead_one_began() {
    for (stalled_store, stalled_at) in [(1, "hotrow_purge"), (1, "hotrow_remove_item"), (0, "hotrow_remove_item")] {
        let shop = Shop::across(Engine::Postgres, Engine::Mysql).await;
        let proxies = [Proxy::to(&shop.normal.url).await, Proxy::to(&shop.hot.url).await];
        shop.configure_urls(&proxies[0].url, &proxies[1].url, "");
        let dying = shop.start().await;
        dying.create(json!({"id": "a", "stock": 99, "store": "hot"})).await;
        dying.fill("a", "b", 50).await;
        proxies[stalled_store].cut_at(stalled_at, Cut::Hang);
        tokio::select! {
            answer = dying.delete("a") => panic!("{}", answer.text()),
            () = eventually("the deletion stalls", async || proxies[stalled_store].counts().hung > 0) => {}
        }
        drop(dying);
        shop.audit().await;
        shop.migrator(&["verify"]).await.exits(0);

        shop.configure("");
        let api = shop.start().await;
        api.buy("a", "b0").await.expect("not_found");
        assert!(api.pages("/v1/items", 9).await.is_empty());
        let new_item = json!({"id": "a", "stock": 1});
        eventually("the id is free", async || api.post("/v1/items", new_item.clone()).await.status == 201).await;
        api.buy("a", "b0").await.expect("201");
        api.delete("a").await.expect("204");
        assert_empty(&shop).await;
    }
}

#[tokio::test]
async fn a_store_that_missed_a_deletion_does_not_stop_the_next_item() {
    let (shop, api) = Shop::open(Engine::Postgres).await;
    api.create(json!({"id": "a", "stock": 5, "store": "hot"})).await;
    shop.migrator(&["move", "a", "--to", "normal"]).await.exits(0);
    std::fs::write(shop.config_path(), format!("[stores.normal]\nurl = '{}'", shop.normal.url)).unwrap();
    assert_eq!(delete_item(&*shop.stores().await, &"a".parse().unwrap(), false).await, Ok(Ok(())));
    shop.configure("");

    api.buy("a", "ann").await.expect("not_found");
    api.create(json!({"id": "a", "stock": 5})).await;
    api.buy("a", "ann").await.expect("201");
    assert_mentions(&shop.migrator(&["verify"]).await.exits(1).stdout, &["`hot` has the row of a deleted item"]);
    shop.hot.run("UPDATE hotrow_items SET placement = 'deleted', peer = 'hot'").await;
    eventually("it is removed", async || shop.hot.number("SELECT count(*) FROM hotrow_items").await == 0).await;
    shop.migrator(&["move", "a", "--to", "hot"]).await.exits(0);
    assert_eq!(api.counts("a").await, [4, 0, 1]);
}

#[tokio::test]
async fn followers_keep_no_events_of_a_deleted_item_for_others() {
    let (shop, api) = Shop::open(Engine::Sqlite).await;
    let other = shop.start().await;
    api.create(json!({"id": "a", "stock": 5})).await;
    api.buy("a", "ann").await.expect("201");
    let end = api.get("/v1/items/a/events").await["next"].as_str().unwrap().to_owned();
    let waiting = format!("/v1/items/a/events?after={end}&wait=2");
    let meanwhile = async {
        for wait in [0, 0, 1] {
            assert_eq!(api.get(&format!("/v1/items/a/events?limit=1&wait={wait}")).await["data"][0]["buyer"], "ann");
        }
        other.delete("a").await.expect("204");
        api.get("/v1/items/a/events?limit=1&wait=1").await.expect("not_found");
        other.create(json!({"id": "a", "stock": 5})).await;
        other.buy("a", "bob").await.expect("201");
        assert_eq!(api.get("/v1/items/a/events?limit=1&wait=1").await["data"][0]["buyer"], "bob");
    };
    tokio::join!(api.get(&waiting), meanwhile);
}
