//! Items in sizes or ticket types, with stock of their own and with a capacity that they share.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{
    ApiAnswer, Client, Engine, Shop, assert_covers, assert_mentions, eventually, on_every_engine, public_item, tally,
};

on_every_engine!(
    two_instances_oversell_neither_a_variant_nor_the_capacity,
    the_limit_counts_all_variants_and_all_lines,
    a_sold_out_size_takes_no_lock_and_writes_nothing,
    a_hold_keeps_its_price_and_gives_each_line_back,
    variants_are_added_changed_and_restocked,
    the_largest_item_and_order_are_stored_and_moved_whole,
    cold_items_with_variants_share_commits,
);

fn sizes(stocks: &[(&str, i64)]) -> Value {
    stocks.iter().map(|(id, stock)| json!({"id": id, "stock": stock})).collect()
}

async fn order(api: &Client, item: &str, buyer: &str, key: &str, lines: &[(&str, i64)]) -> ApiAnswer {
    let lines: Value = lines.iter().map(|(id, quantity)| json!({"variant": id, "quantity": quantity})).collect();
    api.place(item, key, json!({"buyer": buyer, "lines": lines})).await
}

async fn two_instances_oversell_neither_a_variant_nor_the_capacity(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let other = shop.start().await;
    let types = json!([{"id": "vip", "stock": 7}, {"id": "adult"}, {"id": "child"}]);
    api.create(json!({"id": "gig", "stock": 60, "variants": types})).await;
    let crowd = async |variants: &[&str]| {
        let buy = async |n: usize| {
            let variant = variants[n % variants.len()];
            order([&api, &other][n / 2 % 2], "gig", &format!("{variant}{n}"), "k", &[(variant, 1)]).await
        };
        join_all((0..200).map(buy)).await
    };
    let answers = crowd(&["vip"]).await;
    assert_eq!(tally(&answers), "201: 7, sold_out: 193");
    assert!(answers.iter().all(|answer| answer.status == 201 || answer["variant"] == "vip"));
    assert_eq!(api.variant_counts("gig").await, [[0, 0, 7], [53, 0, 0], [53, 0, 0]]);

    let answers = crowd(&["adult", "child"]).await;
    assert_eq!(tally(&answers), "201: 53, sold_out: 147");
    assert!(answers.iter().all(|answer| answer["variant"].is_null()), "the hall is the cause");
    assert_eq!(api.counts("gig").await, [0, 0, 60]);
    shop.audit().await;
}

async fn the_limit_counts_all_variants_and_all_lines(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let other = shop.start().await;
    api.create(json!({"id": "shoe", "per_buyer_limit": 3, "variants": sizes(&[("41", 2), ("42", 99), ("43", 99)])}))
        .await;
    order(&api, "shoe", "ann", "k", &[("42", 2), ("42", 2)]).await.expect("limit_reached");
    let refused = order(&api, "shoe", "ann", "k", &[("41", 2), ("41", 1)]).await.expect("insufficient_stock");
    assert_eq!(refused["variant"], "41");

    let placed = order(&api, "shoe", "ann", "k", &[("41", 1), ("42", 1), ("41", 1)]).await.expect("201");
    let lines = json!([{"variant": "41", "quantity": 2}, {"variant": "42", "quantity": 1}]);
    assert_covers(&placed.json, json!({"quantity": 3, "lines": lines}));
    assert_eq!(order(&other, "shoe", "ann", "k", &[("42", 1), ("41", 2)]).await.json, placed.json);
    order(&other, "shoe", "ann", "k", &[("42", 2), ("41", 1)]).await.expect("key_reused");
    order(&api, "shoe", "bob", "k", &[("42", 1), ("41", 1)]).await.expect("sold_out");
    assert_eq!(api.variant_counts("shoe").await, [[0, 0, 2], [98, 0, 1], [99, 0, 0]], "all or nothing");

    for n in 0..10 {
        let buyer = format!("racer{n}");
        let two_sizes = tokio::join!(
            order(&api, "shoe", &buyer, "a", &[("42", 2)]),
            order(&other, "shoe", &buyer, "b", &[("43", 2)])
        );
        assert_eq!(tally([&two_sizes.0, &two_sizes.1]), "201: 1, limit_reached: 1");
        let buyer = format!("clicker{n}");
        let one_key = tokio::join!(
            order(&api, "shoe", &buyer, "k", &[("42", 1)]),
            order(&other, "shoe", &buyer, "k", &[("43", 1)])
        );
        assert_eq!(tally([&one_key.0, &one_key.1]), "201: 1, key_reused: 1");
    }
    shop.audit().await;
}

async fn a_sold_out_size_takes_no_lock_and_writes_nothing(engine: Engine) {
    let shop = Shop::on(engine).await;
    shop.configure("[queue]\nrequest_timeout = '60s'");
    let api = shop.start().await;
    api.create(json!({"id": "shoe", "store": "hot", "variants": sizes(&[("41", 1), ("42", 50)])})).await;
    order(&api, "shoe", "ann", "k", &[("41", 1)]).await.expect("201");
    let crowd = async |buyers: usize, variant: fn(usize) -> &'static str| {
        tally(
            &join_all((0..buyers).map(async |n| order(&api, "shoe", &format!("b{n}"), "k", &[(variant(n), 1)]).await))
                .await,
        )
    };
    let commits = api.statements("hot", "commit").await;
    let lock = shop.hot.lock_items("shoe").await;
    assert_eq!(crowd(100, |_| "41").await, "sold_out: 100");
    drop(lock);
    assert_eq!(api.statements("hot", "commit").await, commits);

    assert_eq!(crowd(200, |n| if n % 4 == 0 { "42" } else { "41" }).await, "201: 50, sold_out: 150");
    assert_eq!(api.metric("retries_total").await, 0.0, "no commit failed for the size that is gone");
}

async fn a_hold_keeps_its_price_and_gives_each_line_back(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let types = json!([{"id": "adult", "stock": 5}, {"id": "child", "price": 500}]);
    api.create(json!({"id": "gig", "stock": 9, "price": 1000, "hold_seconds": 600, "variants": types})).await;
    let family = [("adult", 2), ("child", 1)];
    let paid = order(&api, "gig", "ann", "k", &family).await.id();
    let cancelled = order(&api, "gig", "bob", "k", &family).await.id();
    assert_eq!(api.variant_counts("gig").await, [[1, 4, 0], [3, 2, 0]]);

    api.patch("gig", json!({"price": 2000, "hold_seconds": 1})).await.expect("200");
    api.send("PATCH", "/v1/items/gig/variants/child", &[], r#"{"price": 700}"#).await.expect("200");
    let confirmed = api.change("gig", &paid, "confirm").await.expect("200");
    assert_covers(&confirmed.json, json!({"unit_price": null, "lines": [{"unit_price": 1000}, {"unit_price": 500}]}));
    api.change("gig", &cancelled, "cancel").await.expect("200");
    let abandoned = order(&api, "gig", "cat", "k", &family).await;
    assert_covers(&abandoned["lines"], json!([{"unit_price": 2000}, {"unit_price": 700}]));
    eventually("the hold expires", async || api.variant_counts("gig").await == [[3, 0, 2], [6, 0, 1]]).await;

    let events = api.pages("/v1/items/gig/events", 100).await;
    let lines = json!([{"variant": "adult", "quantity": 2}, {"variant": "child", "quantity": 1}]);
    assert_covers(events.last().unwrap(), json!({"type": "order.expired", "quantity": 3, "lines": lines}));
    shop.audit().await;
}

async fn variants_are_added_changed_and_restocked(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let other = shop.start().await;
    api.create(json!({"id": "shoe", "price": 9, "variants": sizes(&[("41", 3)])})).await;
    let first = other.buy("shoe", "ann").await.expect("201");
    let added = json!({"id": "42/½", "stock": 2, "title": "EU \"42½\" 👟", "price": 7});
    api.post("/v1/items/shoe/variants", added.clone()).await.expect("201");
    api.post("/v1/items/shoe/variants", added).await.expect("variant_exists");
    assert_eq!(order(&other, "shoe", "bob", "k", &[("42/½", 1)]).await.expect("201")["unit_price"], 7);
    assert_eq!(other.buy("shoe", "ann").await.json, first.json, "a replay needs no variant if the order needed none");

    let changed = api.send("PATCH", "/v1/items/shoe/variants/42%2F%C2%BD", &[], r#"{"price": null}"#).await;
    let variants = json!([{"id": "41"}, {"title": "EU \"42½\" 👟", "price": 9, "own_available": 1}]);
    assert_covers(&changed.json, json!({"available": 3, "own_available": null, "variants": variants}));

    let restock = json!({"variant": "41", "delta": 5});
    assert_eq!(api.adjust("shoe", "a", restock.clone()).await.json, other.adjust("shoe", "a", restock).await.json);
    api.adjust("shoe", "a", json!({"variant": "42/½", "delta": 5})).await.expect("key_reused");
    api.adjust("shoe", "b", json!({"variant": "41", "set": 1, "expected": 8})).await.expect("stock_changed");
    api.adjust("shoe", "b", json!({"variant": "41", "set": 1, "expected": 7})).await.expect("201");
    api.adjust("shoe", "c", json!({"variant": "41", "delta": -2})).await.expect("insufficient_stock");
    assert_eq!(api.variant_counts("shoe").await, [[1, 0, 1], [1, 0, 1]]);
    assert_eq!(api.counts("shoe").await, [2, 0, 2]);
    shop.audit().await;
}

async fn the_largest_item_and_order_are_stored_and_moved_whole(engine: Engine) {
    let shop = Shop::across(engine, if engine == Engine::Mysql { Engine::Postgres } else { Engine::Mysql }).await;
    let api = shop.start().await;
    let ids: Vec<_> = (0..200).map(|n| format!("é\\{n}")).collect();
    let variants: Value = ids.iter().map(|id| json!({"id": id, "stock": 9, "title": "👟".repeat(120)})).collect();
    api.create(json!({"id": "a", "stock": 1000, "variants": variants})).await;
    api.post("/v1/items/a/variants", json!({"id": "more"})).await.expect("invalid_request");
    let lines: Vec<_> = ids.iter().map(|id| (id.as_str(), 2)).collect();
    let id = order(&api, "a", "ann", "k", &lines).await.id();

    for (to, refund) in [("hot", json!({"lines": [{"variant": ids[7]}]})), ("normal", json!({"restock": false}))] {
        api.refund("a", &id, to, refund).await.expect("200");
        let state = async || {
            let lists = ["orders", "adjustments", "events"].map(|list| format!("/v1/items/a/{list}"));
            let lists = join_all(lists.iter().map(|path| api.pages(path, 1000))).await;
            (api.get("/v1/items/a").await["variants"].clone(), lists)
        };
        let before = state().await;
        shop.migrator(&["move", "a", "--to", to]).await.exits(0);
        assert!(state().await == before);
        shop.migrator(&["verify"]).await.exits(0);
    }
    assert_eq!(api.counts("a").await, [601, 0, 0]);
}

async fn cold_items_with_variants_share_commits(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let items: Vec<_> = (0..40).map(|n| format!("shoe{n}")).collect();
    join_all(items.iter().map(|id| api.create(json!({"id": id, "variants": sizes(&[("41", 1), ("42", 5)])})))).await;
    let commits = api.statements("normal", "commit").await;
    for (buyer, status) in [("ann", 201), ("bob", 409)] {
        let lines = json!([{"variant": "42", "quantity": 2}, {"variant": "41"}]);
        let orders: Value =
            items.iter().map(|id| json!({"item": id, "buyer": buyer, "key": "k", "lines": lines})).collect();
        let answer = api.post("/v1/order-batches", json!({"orders": orders})).await;
        assert_covers(&answer["results"], vec![json!({"status": status}); items.len()].into());
    }
    assert!(api.statements("normal", "commit").await - commits < 40.0);
    assert_eq!(api.variant_counts("shoe39").await, [[0, 0, 1], [3, 0, 2]]);
    shop.audit().await;
}

#[tokio::test]
async fn a_buyer_sees_what_is_left_and_a_queued_order_keeps_its_size() {
    let shop = Shop::on(Engine::Postgres).await;
    shop.configure("[queue]\nrequest_timeout = '60s'");
    let api = shop.start().await;
    let variants = json!([{"id": "41", "stock": 1, "title": "Small"}, {"id": "42", "stock": 50, "price": 7}]);
    api.create(public_item("shoe", json!({"price": 5, "variants": variants}))).await;
    let ann = api.as_buyer("ann");
    let shown = json!([
        {"id": "41", "title": "Small", "price": 5, "available": 1},
        {"id": "42", "title": null, "price": 7, "available": 10},
    ]);
    assert_eq!(ann.get("/v1/sales/shoe").await["variants"], shown);

    let poll = async |variant: &str| {
        let headers = [("idempotency-key", "k"), ("prefer", "respond-async, wait=0")];
        ann.send("POST", "/v1/items/shoe/orders", &headers, json!({"variant": variant}).to_string()).await
    };
    let lock = shop.normal.lock_items("shoe").await;
    poll("41").await.expect("202");
    assert_ne!(poll("42").await.status, 201);
    drop(lock);
    eventually("the order is placed", async || poll("41").await.status == 201).await;
    eventually("the other size is refused", async || poll("42").await.outcome() == "key_reused").await;
    assert_eq!(api.variant_counts("shoe").await, [[0, 1, 0], [9, 0, 0]]);
    ann.post("/v1/items/shoe/variants", json!({"id": "43"})).await.expect("forbidden");
}

#[tokio::test]
async fn bad_input_names_its_cause() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(json!({"id": "plain", "stock": 5})).await;
    api.create(json!({"id": "shoe", "variants": sizes(&[("41", 5), ("42", 5)])})).await;
    let too_many: Value = (0..201).map(|n| json!({"id": n.to_string()})).collect();
    let cases = [
        ("", json!({"id": "a", "variants": []}), "must not be empty"),
        ("", json!({"id": "a", "variants": [{"id": "41"}]}), "\"41\" needs a `stock`"),
        ("", json!({"id": "a", "variants": sizes(&[("41", 1), ("41", 1)])}), "two have the id"),
        ("", json!({"id": "a", "stock": 1, "variants": too_many}), "at most 200"),
        ("/shoe/orders", json!({"buyer": "ann"}), "variant: is required"),
        ("/shoe/orders", json!({"buyer": "ann", "variant": "40"}), "\"40\""),
        ("/shoe/orders", json!({"buyer": "ann", "lines": []}), "must not be empty"),
        ("/shoe/orders", json!({"buyer": "ann", "quantity": 1, "lines": [{"variant": "41"}]}), "cannot stand beside"),
        ("/plain/orders", json!({"buyer": "ann", "variant": "41"}), "variant"),
        ("/plain/variants", json!({"id": "41", "stock": 1}), "created without `variants`"),
        ("/shoe/variants", json!({"id": "43"}), "stock: is required"),
        ("/shoe/adjustments", json!({"delta": 1}), "variant: is required"),
    ];
    for (path, body, cause) in cases {
        let answer = api.send("POST", &format!("/v1/items{path}"), &[("idempotency-key", "k")], body.to_string()).await;
        assert_mentions(answer.expect("invalid_request")["detail"].as_str().unwrap(), &[cause]);
    }
    api.send("PATCH", "/v1/items/shoe/variants/40", &[], "{}").await.expect("not_found");
    assert_eq!(api.counts("shoe").await, [10, 0, 0]);
}
