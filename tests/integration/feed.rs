//! The event feed, bulk orders and queued answers.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Client, Engine, Shop, assert_mentions, eventually, on_every_engine};

on_every_engine!(
    a_follower_sees_every_event_once_and_in_order,
    a_cursor_from_before_a_restore_is_refused,
    a_polling_client_reaches_a_final_answer_from_one_place,
);

async fn a_follower_sees_every_event_once_and_in_order(engine: Engine) {
    let (shop, first) = Shop::open(engine).await;
    let second = shop.start().await;
    first.create(json!({"id": "a", "stock": 1000, "hold_seconds": 600, "store": "hot"})).await;
    let sell = async |api: &Client, prefix, verb| {
        for id in api.fill("a", prefix, 150).await.iter().take(20) {
            api.change("a", id, verb).await.expect("200");
        }
        api.adjust("a", prefix, json!({"delta": 5})).await.expect("201");
    };
    let follow = async {
        let mut events = Vec::<Value>::new();
        let mut after = String::new();
        while events.len() < 342 {
            let page = second.get(&format!("/v1/items/a/events?limit=37&wait=30{after}")).await.expect("200");
            assert_ne!(page["data"], json!([]), "a long poll ends with an event");
            events.extend(page["data"].as_array().unwrap().iter().cloned());
            after = format!("&after={}", page["next"].as_str().unwrap());
        }
        let end = second.get(&format!("/v1/items/a/events?wait=1{after}")).await;
        assert_eq!((&end["data"], &end["next"]), (&json!([]), &events[341]["id"]));
        events
    };
    let ((), (), events) = tokio::join!(sell(&first, "x", "confirm"), sell(&second, "y", "cancel"), follow);

    assert_eq!(events, first.pages("/v1/items/a/events", 1000).await);
    let mut stories = HashMap::<_, Vec<_>>::new();
    for event in events.iter().filter(|event| event["quantity"] == 1) {
        stories.entry(event["buyer"].as_str().unwrap()).or_default().push(event["type"].as_str().unwrap());
    }
    assert_eq!(stories.len(), 300);
    assert_eq!(stories["x19"], ["order.reserved", "order.confirmed"]);
    assert_eq!(stories["y0"], ["order.reserved", "order.cancelled"]);
    assert_eq!(stories["y20"], ["order.reserved"]);
    assert_eq!(events.iter().filter(|event| event["type"] == "stock.adjusted" && event["delta"] == 5).count(), 2);
}

async fn a_cursor_from_before_a_restore_is_refused(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 9})).await;
    api.buy("a", "ann").await.expect("201");
    let resume = format!("/v1/items/a/events?after={}", api.get("/v1/items/a/events").await["next"].as_str().unwrap());
    let restore = "DELETE FROM hotrow_orders; DELETE FROM hotrow_ledger; UPDATE hotrow_items SET version = 0, available = 9, sold = 0";
    shop.normal.run(restore).await;
    assert_mentions(api.get(&resume).await.expect("invalid_request").text(), &["beyond the ledger's end", "restored"]);
    // The version is in use again, by an event that the follower has not seen.
    api.buy("a", "bob").await.expect("201");
    api.get(&resume).await.expect("invalid_request");
}

async fn a_polling_client_reaches_a_final_answer_from_one_place(engine: Engine) {
    let shop = Shop::on(engine).await;
    shop.configure("[queue]\nrequest_timeout = '60s'\nlane_depth = 2");
    let api = shop.start().await;
    let other = shop.start().await;
    api.create(json!({"id": "a", "stock": 1, "store": "hot"})).await;
    let poll = async |api: &Client, buyer: &str| {
        let headers = [("idempotency-key", "k"), ("prefer", "respond-async, wait=0")];
        api.send("POST", "/v1/items/a/orders", &headers, json!({"buyer": buyer}).to_string()).await
    };
    let lock = shop.hot.lock_items("a").await;
    // The lane holds two requests, so repeats that were queued would be turned away.
    for buyer in ["ann", "bob"].repeat(10) {
        let queued = poll(&api, buyer).await.expect("202");
        assert_eq!((&queued["status"], queued.header("retry-after")), (&json!("queued"), Some("1")));
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    drop(lock);
    eventually("the first in line is served unasked", async || api.counts("a").await == [0, 0, 1]).await;
    for api in [&api, &other] {
        for (buyer, outcome) in [("ann", "201"), ("bob", "sold_out")] {
            let mut last = String::new();
            eventually("a final answer", async || {
                last = poll(api, buyer).await.outcome();
                last != "202"
            })
            .await;
            assert_eq!(last, outcome);
        }
    }
}

#[tokio::test]
async fn each_order_of_a_batch_stands_alone() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(json!({"id": "a", "stock": 2})).await;
    api.create(json!({"id": "b", "stock": 1, "store": "hot"})).await;
    let order = |item, buyer, quantity| json!({"item": item, "buyer": buyer, "key": "k", "quantity": quantity});
    let orders = [
        order("a", "ann", 1),
        order("a", "ann", 1),
        order("a", "ann", 2),
        order("a", "bob", -1),
        json!(7),
        order("none", "bob", 1),
        order("b", "bob", 1),
        order("a", "bob", 1),
        order("a", "cat", 1),
    ];
    let results = api.post("/v1/order-batches", json!({"orders": orders})).await.expect("200")["results"].clone();
    let statuses: Vec<_> = results.as_array().unwrap().iter().map(|result| result["status"].clone()).collect();
    assert_eq!(statuses, [201, 201, 422, 400, 400, 404, 201, 201, 409]);
    assert_eq!((&results[1]["order"], &results[1]["replayed"]), (&results[0]["order"], &json!(true)));
    assert_mentions(results[3]["problem"]["detail"].as_str().unwrap(), &["quantity"]);
    api.post("/v1/order-batches", json!({"orders": vec![order("a", "x", 1); 1001]})).await.expect("too_large");
}

#[tokio::test]
async fn a_poll_finds_its_order_while_the_lane_is_full() {
    let shop = Shop::on(Engine::Postgres).await;
    shop.configure("[queue]\nrequest_timeout = '60s'\nlane_depth = 1");
    let api = shop.start().await;
    api.create(json!({"id": "a", "stock": 9})).await;
    let poll = async |buyer: String| {
        let headers = [("idempotency-key", "k"), ("prefer", "respond-async")];
        api.send("POST", "/v1/items/a/orders", &headers, json!({"buyer": buyer}).to_string()).await.outcome()
    };
    let lock = shop.normal.lock_items("a").await;
    assert_eq!(poll("ann".into()).await, "202");
    drop(lock);
    eventually("it is placed", async || api.counts("a").await[2] == 1).await;
    let _lock = shop.normal.lock_items("a").await;
    eventually("the lane is full", async || poll(rand::random::<u64>().to_string()).await == "overloaded").await;
    assert_eq!(poll("ann".into()).await, "201");
}
