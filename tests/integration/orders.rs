//! Items and orders over HTTP, with the faults that other shops have shipped.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{API_KEY, Client, Engine, Shop, eventually, from_now, item_path, on_every_engine, tally};

on_every_engine!(
    two_instances_together_never_exceed_the_stock,
    two_instances_together_never_exceed_a_limit,
    a_wide_lane_keeps_the_same_promises,
    a_retry_makes_no_second_order,
    a_retry_finds_its_order_after_sell_out_the_end_and_a_restart,
    a_refused_repeat_purchase_drains_no_stock,
    one_failed_deduction_does_not_mark_the_item_sold_out,
    text_is_compared_byte_for_byte_and_stored_whole,
    a_limit_added_later_counts_the_earlier_orders,
    rules_change_and_orders_keep_their_price,
    lists_page_and_filter,
    a_sold_out_storm_writes_nothing_and_still_finds_replays,
);

async fn two_instances_together_never_exceed_the_stock(engine: Engine) {
    let shop = Shop::on(engine).await;
    let (first, second) = tokio::join!(shop.start(), shop.start());
    first.create(json!({"id": "a", "stock": 150, "store": "hot"})).await;
    let (left, right) = tokio::join!(first.crowd("a", "left", 200), second.crowd("a", "right", 200));
    assert_eq!(tally(left.iter().chain(&right)), "201: 150, sold_out: 250");

    let mut acknowledged: Vec<_> =
        left.iter().chain(&right).filter(|answer| answer.status == 201).map(|answer| answer.id()).collect();
    acknowledged.sort();
    let stored: Vec<_> =
        second.orders("a").await.iter().map(|order| order["id"].as_str().unwrap().to_owned()).collect();
    assert_eq!(acknowledged, stored);
    assert_eq!(second.counts("a").await, [0, 0, 150]);
    shop.audit().await;
}

async fn race_for_limits(shop: &Shop, clients: [&Client; 2]) {
    clients[0].create(json!({"id": "a", "stock": 1000, "per_buyer_limit": 2})).await;
    let order =
        async |n: usize| clients[n % 2].place("a", &format!("k{n}"), json!({"buyer": format!("b{}", n % 25)})).await;
    assert_eq!(tally(&join_all((0..300).map(order)).await), "201: 50, limit_reached: 250");
    assert_eq!(clients[1].counts("a").await, [950, 0, 50]);
    shop.audit().await;
}

async fn two_instances_together_never_exceed_a_limit(engine: Engine) {
    let (shop, first) = Shop::open(engine).await;
    let second = shop.start().await;
    race_for_limits(&shop, [&first, &second]).await;
}

async fn a_wide_lane_keeps_the_same_promises(engine: Engine) {
    let shop = Shop::on(engine).await;
    shop.configure("[queue]\nwidth = 4");
    let api = shop.start().await;
    api.create(json!({"id": "b", "stock": 120})).await;
    assert_eq!(tally(&api.crowd("b", "buyer", 300).await), "201: 120, sold_out: 180");
    race_for_limits(&shop, [&api, &api]).await;
}

async fn a_retry_makes_no_second_order(engine: Engine) {
    let (shop, first) = Shop::open(engine).await;
    let apis = [first, shop.start().await];
    apis[0].create(json!({"id": "a", "stock": 100})).await;
    // The first key takes the buyer's numbered slot, and the others take slots of their own.
    for key in ["k1", "k2", "k3"] {
        let clicks =
            join_all((0..20).map(|n| apis[n % 2].place("a", key, json!({"buyer": "ann", "quantity": 2})))).await;
        assert!(clicks.iter().all(|click| click.status == 201 && click.id() == clicks[0].id()));
        assert_eq!(clicks.iter().filter(|click| click.header("idempotent-replayed").is_none()).count(), 1);
        apis[1].place("a", key, json!({"buyer": "ann", "quantity": 3})).await.expect("key_reused");
        apis[1].place("a", key, json!({"buyer": "ann", "quantity": 2, "reference": "x"})).await.expect("key_reused");
    }
    apis[0].place("a", "k1", json!({"buyer": "bob"})).await.expect("201");
    assert_eq!(apis[0].counts("a").await, [93, 0, 7]);
}

async fn a_retry_finds_its_order_after_sell_out_the_end_and_a_restart(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 1, "store": "hot"})).await;
    let id = api.buy("a", "ann").await.id();
    api.buy("a", "bob").await.expect("sold_out");
    assert_eq!(api.buy("a", "ann").await.id(), id);
    api.patch("a", json!({"ends_at": from_now(-1)})).await.expect("200");
    drop(api);
    let api = shop.start().await;
    api.buy("a", "bob").await.expect("ended");
    assert_eq!(api.buy("a", "ann").await.id(), id);
}

async fn a_refused_repeat_purchase_drains_no_stock(engine: Engine) {
    let (_shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 5, "per_buyer_limit": 1})).await;
    let tries = join_all((0..50).map(async |n| api.place("a", &format!("k{n}"), json!({"buyer": "ann"})).await)).await;
    assert_eq!(tally(&tries), "201: 1, limit_reached: 49");
    assert_eq!(api.counts("a").await, [4, 0, 1]);
}

async fn one_failed_deduction_does_not_mark_the_item_sold_out(engine: Engine) {
    let (_shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 3})).await;
    api.place("a", "k", json!({"buyer": "ann", "quantity": 4})).await.expect("insufficient_stock");
    api.place("a", "k", json!({"buyer": "ann", "quantity": 3})).await.expect("201");
    api.buy("a", "bob").await.expect("sold_out");
}

async fn text_is_compared_byte_for_byte_and_stored_whole(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let emoji = "🔥".repeat(63) + "abc";
    let quotes = "\\\"".repeat(127);
    let names = [
        "Test",
        "TEST",
        "Test ",
        "tést",
        "te\u{301}st",
        "007",
        "7",
        "null",
        "a/b?c#d%",
        "'; --",
        ":p1 $1",
        &emoji,
        &quotes,
    ];
    for name in names {
        let description = format!("{name}\r\n\t{}", "é".repeat(7000));
        let item = json!({"id": name, "stock": 50, "per_buyer_limit": 1, "title": name, "description": description, "store": "hot"});
        let created = api.create(item).await;
        assert_eq!(api.get(created.header("location").unwrap()).await.json, created.json);
    }
    for name in names {
        let key = json!(name).to_string();
        let order = api.place(&emoji, &key, json!({"buyer": name, "reference": name})).await.expect("201");
        assert_eq!(api.get(order.header("location").unwrap()).await.json, order.json);
        assert_eq!(api.place(&emoji, &key, json!({"buyer": name, "reference": name})).await.json, order.json);
        api.adjust(&emoji, &key, json!({"delta": 1, "reason": name})).await.expect("201");
    }
    assert_eq!(api.counts(&emoji).await, [50, 0, names.len() as i64]);
    shop.audit().await;
}

async fn a_limit_added_later_counts_the_earlier_orders(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 100})).await;
    let order = async |key| api.place("a", key, json!({"buyer": "ann"})).await;
    let ids = [order("1").await.id(), order("2").await.id(), order("3").await.id()];
    api.patch("a", json!({"per_buyer_limit": 4})).await.expect("200");
    assert_eq!(order("2").await.id(), ids[1]);
    let fourth = order("4").await.id();
    order("5").await.expect("limit_reached");
    api.patch("a", json!({"per_buyer_limit": null})).await.expect("200");
    assert_eq!([order("3").await.id(), order("4").await.id()], [ids[2].clone(), fourth]);
    order("5").await.expect("201");
    api.patch("a", json!({"per_buyer_limit": 1})).await.expect("200");
    assert_eq!(api.counts("a").await, [95, 0, 5]);
    shop.audit().await;
}

async fn rules_change_and_orders_keep_their_price(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let other = shop.start().await;
    api.create(json!({"id": "a", "stock": 9, "price": 9007199254740991i64, "currency": "EUR", "title": "Old"})).await;
    let first = api.buy("a", "ann").await;
    let patched = other.patch("a", json!({"price": 0, "description": "New"})).await.expect("200");
    assert_eq!((&patched["title"], &patched["sold"]), (&json!("Old"), &json!(1)));
    assert_eq!(api.get("/v1/items/a").await.json, patched.json);
    assert_eq!(api.buy("a", "bob").await["unit_price"], 0);
    assert_eq!(api.buy("a", "ann").await.json, first.json);
    assert_eq!(first["unit_price"], 9007199254740991i64);
    api.patch("a", json!({"public": true})).await.expect("invalid_request");
    api.post("/v1/items", json!({"id": "a", "stock": 1, "store": "hot"})).await.expect("item_exists");
}

async fn lists_page_and_filter(engine: Engine) {
    let (_shop, api) = Shop::open(engine).await;
    for (id, store) in [("é", "hot"), ("b", "normal"), ("B", "hot"), ("a", "normal")] {
        api.create(json!({"id": id, "stock": 99, "store": store, "hold_seconds": 600})).await;
    }
    let items: Vec<_> =
        api.pages("/v1/items", 3).await.iter().map(|item| format!("{}{}", item["id"], item["store"])).collect();
    assert_eq!(items.concat().replace('"', " "), " B  hot  a  normal  b  normal  é  hot ");

    let ids = api.fill("a", "b", 25).await;
    let second = api.place("a", "again", json!({"buyer": "b7"})).await.id();
    api.change("a", &ids[7], "confirm").await.expect("200");
    let listed = async |query: &str| -> Vec<String> {
        api.pages(&format!("/v1/items/a/orders?{query}"), 4)
            .await
            .iter()
            .map(|order| order["id"].as_str().unwrap().into())
            .collect()
    };
    assert_eq!(listed("").await[..25], ids);
    assert_eq!(listed("buyer=b7").await, [ids[7].clone(), second.clone()]);
    assert_eq!(listed("buyer=b7&key=again").await, [second.as_str()]);
    assert_eq!(listed("buyer=b7&status=reserved").await, [second.as_str()]);
    assert_eq!(listed("status=confirmed").await, [ids[7].as_str()]);
    assert!(listed("buyer=b7&key=other").await.is_empty());
    api.get(&format!("/v1/items/b/orders/{second}")).await.expect("not_found");
}

async fn a_sold_out_storm_writes_nothing_and_still_finds_replays(engine: Engine) {
    let (shop, seller) = Shop::open(engine).await;
    seller.create(json!({"id": "a", "stock": 300, "store": "hot"})).await;
    let ids = seller.fill("a", "winner", 300).await;
    // This instance saw none of the sale, so it knows none of the buyers.
    let api = shop.start().await;
    let _lock = shop.hot.lock_items("a").await;
    for wave in 0..6_usize {
        let buyer = |n: usize| {
            if n.is_multiple_of(10) { format!("winner{}", wave * 50 + n / 10) } else { format!("late{wave}-{n}") }
        };
        let orders: Vec<_> = (0..500).map(|n| json!({"item": "a", "buyer": buyer(n), "key": "k"})).collect();
        let answer = api.post("/v1/order-batches", json!({"orders": orders})).await;
        for (n, result) in answer["results"].as_array().unwrap().iter().enumerate() {
            match n % 10 {
                0 => assert_eq!(result["order"]["id"], ids[wave * 50 + n / 10]),
                _ => assert_eq!(result["problem"]["code"], "sold_out"),
            }
        }
    }
    assert_eq!(api.statements("hot", "commit").await, 0.0);
    eventually("the idle lane is freed", async || api.metric("lanes ").await == 0.0).await;
}

#[tokio::test]
async fn a_midnight_sale_does_not_open_at_two() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    let item = api.create(json!({"id": "midnight", "stock": 1, "starts_at": "2100-11-29T00:00:00+02:00"})).await;
    assert_eq!(item["starts_at"], "2100-11-28T22:00:00Z");
    // An hour ago, written on a clock that is two hours ahead; and in an hour, on one that is two behind.
    for (hours, offset, outcome) in [(-1, 2, "201"), (1, -2, "not_started")] {
        let time = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours);
        let starts_at = time.display_with_offset(jiff::tz::offset(offset)).to_string();
        api.create(json!({"id": outcome, "stock": 1, "starts_at": starts_at})).await;
        api.buy(outcome, "ann").await.expect(outcome);
    }
    api.post("/v1/items", json!({"id": "x", "stock": 1, "starts_at": "2100-11-29T00:00:00"}))
        .await
        .expect("invalid_request");
}

#[tokio::test]
async fn javascript_cannot_round_an_order_id() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(json!({"id": "a", "stock": 9})).await;
    let id = api.buy("a", "ann").await.id();
    assert!(id.parse::<i64>().unwrap() > 1 << 53, "as a number, {id} would not even need a string");
    assert_eq!(api.get("/v1/items/a/events").await["data"][0]["order_id"], id);
}

#[tokio::test]
async fn the_first_to_come_get_the_stock_that_they_fit() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(json!({"id": "a", "stock": 5})).await;
    let order = |(n, quantity)| json!({"item": "a", "buyer": format!("b{n}"), "key": "k", "quantity": quantity});
    let orders: Vec<_> = [2, 2, 2, 1, 1].into_iter().enumerate().map(order).collect();
    let answer = api.post("/v1/order-batches", json!({"orders": orders})).await;
    let statuses: Vec<_> =
        answer["results"].as_array().unwrap().iter().map(|result| result["status"].clone()).collect();
    assert_eq!(statuses, [201, 201, 409, 201, 409]);
}

#[tokio::test]
async fn http2_sells_too_and_each_key_has_its_rights() {
    let (_shop, admin) = Shop::open(Engine::Sqlite).await;
    admin.create(json!({"id": "a", "stock": 50})).await;
    let shop = Client::new(admin.address, true).signed_in(Some(API_KEY));
    assert_eq!(tally(&shop.crowd("a", "b", 200).await), "201: 50, sold_out: 150");
    shop.patch("a", json!({"price": 1})).await.expect("forbidden");
    shop.adjust("a", "k", json!({"delta": 1})).await.expect("forbidden");
    shop.post("/v1/items", json!({"id": "b", "stock": 1})).await.expect("forbidden");
    for credential in [None, Some("wrong"), Some(&API_KEY[1..])] {
        let stranger = shop.signed_in(credential);
        assert_eq!(stranger.buy("a", "eve").await.expect("unauthorized").header("www-authenticate"), Some("Bearer"));
        stranger.get(&item_path("a")).await.expect("unauthorized");
        stranger.get("/metrics").await.expect("unauthorized");
        stranger.get("/readyz").await.expect("200");
    }
}
