//! Erasing a buyer, also while their items sell and move.

use futures_util::future::join_all;
use hotrow::domain::moves::Goal;
use hotrow::migrator::Mover;
use serde_json::{Value, json};

use crate::support::{
    API_KEY, BackgroundSale, Client, Engine, LinkState, Proxy, Shop, assert_covers, eventually, on_every_engine,
};

on_every_engine!(
    nothing_of_the_buyer_is_left_and_every_unit_is,
    a_stuck_move_keeps_no_copy,
    a_buyer_with_many_orders_is_erased_during_sales_and_audits,
);

/// Every name, key and reference of the buyer holds this.
const MARK: &str = "secret";
const BUYER: &str = "secret/é";

async fn rows_with_the_mark(shop: &Shop) -> i64 {
    let mut columns = vec![("standings", "buyer"), ("ledger", "events"), ("adjustments", "idempotency_key")];
    let of_orders = ["buyer", "idempotency_key", "placed_reference", "confirmed_reference", "refunds"];
    columns.extend(of_orders.map(|column| ("orders", column)));
    if shop.normal.engine == Engine::Mysql {
        columns.push(("references", "reference"));
    }
    let mut count = 0;
    for store in [&shop.normal, &shop.hot] {
        let mut session = store.session().await;
        for (table, column) in &columns {
            count +=
                session.number(&format!("SELECT count(*) FROM hotrow_{table} WHERE {column} LIKE '%{MARK}%'")).await;
        }
    }
    count
}

async fn order(api: &Client, item: &str, number: usize, quantity: i64) -> String {
    let body = json!({"buyer": BUYER, "quantity": quantity, "reference": format!("{MARK}-cart")});
    api.place(item, &format!("{MARK}{number}"), body).await.expect("201").id()
}

async fn nothing_of_the_buyer_is_left_and_every_unit_is(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let other = shop.start().await;
    let mut hold = String::new();
    for store in ["normal", "hot"] {
        api.create(json!({"id": store, "stock": 20, "store": store, "per_buyer_limit": 5, "hold_seconds": 600})).await;
        api.change(store, &api.buy(store, "bob").await.id(), "confirm").await.expect("200");
        for number in 0..2 {
            let id = order(&api, store, number, 2).await;
            api.post(&format!("/v1/items/{store}/orders/{id}/confirm"), json!({"reference": MARK})).await.expect("200");
            api.refund(store, &id, MARK, json!({"quantity": 1, "restock": false})).await.expect("200");
        }
        hold = order(&api, store, 2, 1).await;
        if store == "normal" {
            api.change(store, &hold, "cancel").await.expect("200");
        }
    }
    let before = rows_with_the_mark(&shop).await;
    api.signed_in(Some(API_KEY)).erase(BUYER).await.expect("forbidden");
    api.erase(BUYER).await.expect("order_reserved");
    assert_eq!(rows_with_the_mark(&shop).await, before);
    api.change("hot", &hold, "cancel").await.expect("200");

    let events = other.pages("/v1/items/hot/events", 100).await;
    let waiting = format!("/v1/items/hot/events?wait=2&after={}", events.last().unwrap()["id"].as_str().unwrap());
    let erase = async {
        other.get("/v1/items/hot/events").await.expect("200");
        api.erase(BUYER).await.expect("204");
        other.pages("/v1/items/hot/events", 100).await
    };
    // The follower keeps the item's events in that instance's memory.
    let (followed, erased_events) = tokio::join!(other.get(&waiting), erase);
    assert_eq!(followed["data"], json!([]), "an erasure is no event");
    assert_eq!(erased_events.len(), events.len());
    assert!(!Value::from(erased_events).to_string().contains(MARK));
    assert_eq!(rows_with_the_mark(&shop).await, 0);
    assert!(!shop.hotrow(&["orders", "export"]).await.exits(0).stdout.contains(MARK));
    shop.audit().await;

    for item in ["normal", "hot"] {
        assert_eq!(api.counts(item).await, [15, 0, 3]);
        let orders = api.orders(item).await;
        assert_covers(
            &orders[..2].into(),
            json!([{"buyer": "bob"}, {"quantity": 2, "refunded": 1, "reference": null}]),
        );
        let id = orders[1]["id"].as_str().unwrap();
        let retried = api.refund(item, id, MARK, json!({"quantity": 1, "restock": false})).await;
        assert_eq!(retried["refunded"], 1, "a refund still counts once");
        api.change(item, id, "refund").await.expect("200");
        // The key and the limit start afresh.
        order(&other, item, 0, 5).await;
    }
    api.erase("nobody").await.expect("204");
    shop.migrator(&["move", "hot", "--to", "normal"]).await.exits(0);
    shop.audit().await;
}

async fn a_stuck_move_keeps_no_copy(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let stores = shop.stores().await;
    // One item for each step of a move.
    let mut sleepers = vec![];
    'items: for steps in 0.. {
        let item = format!("item{steps}");
        api.create(json!({"id": item, "stock": 9})).await;
        for number in 0..2 {
            order(&api, &item, number, 1).await;
        }
        let mut mover = Mover::new(stores.clone(), item.parse().unwrap(), Goal::MoveTo("hot".parse().unwrap()), None);
        for _ in 0..steps {
            let step = mover.plan().await.unwrap();
            if mover.take(step).await.unwrap().is_some() {
                break 'items;
            }
        }
        let late_step = mover.plan().await.unwrap();
        sleepers.push((item, mover, late_step));
    }
    api.erase(BUYER).await.expect("204");
    assert_eq!(rows_with_the_mark(&shop).await, 0);
    for (item, mut mover, late_step) in sleepers {
        drop(mover.take(late_step).await);
        assert_eq!(rows_with_the_mark(&shop).await, 0, "{item}");
        shop.migrator(&["move", &item, "--to", "hot"]).await.exits(0);
        assert_eq!(api.counts(&item).await, [7, 0, 2]);
    }
    shop.audit().await;
}

async fn a_buyer_with_many_orders_is_erased_during_sales_and_audits(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 1_000_000})).await;
    for keys in [0..1000, 1000..1300] {
        let orders: Value = keys.map(|key| json!({"item": "a", "buyer": BUYER, "key": key.to_string()})).collect();
        api.post("/v1/order-batches", json!({"orders": orders})).await.expect("200");
    }
    let traffic = BackgroundSale::start("a", &[&api]);
    let audits = async {
        loop {
            shop.audit().await;
        }
    };
    tokio::select! { () = audits => unreachable!(), answer = api.erase(BUYER) => drop(answer.expect("204")) }
    assert_eq!(rows_with_the_mark(&shop).await, 0);
    assert_eq!(traffic.finish(&api).await, [""; 0]);
    shop.audit().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn orders_that_race_with_an_erasure_stay_whole() {
    let (shop, api) = Shop::open(Engine::Postgres).await;
    let other = shop.start().await;
    api.create(json!({"id": "a", "stock": 1_000_000})).await;
    let race = async |n: usize| {
        let buyer = format!("racer{n}");
        let orders = async {
            for key in 0..10 {
                other.place("a", &key.to_string(), json!({"buyer": buyer})).await.expect("201");
            }
        };
        api.buy("a", &buyer).await.expect("201");
        tokio::join!(api.erase(&buyer), orders).0.expect("204");
    };
    join_all((0..8).map(race)).await;
    assert_eq!(api.counts("a").await[2], 88);
    shop.audit().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_running_move_is_waited_for_and_a_store_that_is_down_fails_the_request() {
    let shop = Shop::on(Engine::Postgres).await;
    let proxy = Proxy::to(&shop.hot.url).await;
    shop.configure_urls(&shop.normal.url, &proxy.url, "");
    let api = shop.start().await;
    api.create(json!({"id": "a", "stock": 9999})).await;
    order(&api, "a", 0, 1).await;
    api.fill("a", "b", 2000).await;
    proxy.set(LinkState::Down);
    api.erase(BUYER).await.expect("outcome_unknown");
    proxy.set(LinkState::Up);

    let erase = async {
        eventually("the copy has the buyer", async || shop.hot.number("SELECT count(*) FROM hotrow_orders").await > 0)
            .await;
        eventually("the buyer is erased", async || api.erase(BUYER).await.status == 204).await;
    };
    tokio::join!(shop.migrator(&["move", "a", "--to", "hot", "--rate-limit", "2000"]), erase).0.exits(0);
    assert_eq!(rows_with_the_mark(&shop).await, 0);
}
