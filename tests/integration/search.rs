//! Finding orders by id, buyer and reference, without their item.

use hotrow::domain::moves::Goal;
use hotrow::migrator::Mover;
use serde_json::{Value, json};

use crate::support::{Client, Engine, LinkState, Proxy, Shop, assert_covers, eventually, on_every_engine, public_item};

on_every_engine!(orders_are_found_in_every_store, an_order_appears_once_at_every_step_of_a_move);

async fn ids(api: &Client, query: &str) -> Vec<String> {
    let id = |order: Value| order["id"].as_str().unwrap().to_owned();
    api.pages(&format!("/v1/orders?{query}"), 2).await.into_iter().map(id).collect()
}

async fn orders_are_found_in_every_store(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let items = [("a", "normal"), ("b", "hot"), ("c", "hot"), ("d", "normal")];
    for (id, store) in items {
        api.create(json!({"id": id, "stock": 99, "store": store, "hold_seconds": 600})).await;
        api.fill(id, "other", 20).await;
    }
    let mut anns = vec![];
    for key in ["1", "2"] {
        for (item, _) in items {
            let order = api.place(item, key, json!({"buyer": "ann", "reference": format!("cart'é{key}")})).await;
            assert_eq!(api.get(&format!("/v1/orders/{}", order.id())).await.json, order.json);
            anns.push(order.id());
        }
    }
    assert_eq!(ids(&api, "buyer=ann").await, anns);
    assert_eq!(ids(&api, "reference=cart'%C3%A92").await, anns[4..]);
    for nobody in
        ["buyer=Ann", "reference=CART'%C3%A92", "reference=cart'%C3%A92%20", "buyer=bob&reference=cart'%C3%A92"]
    {
        assert_eq!(ids(&api, nobody).await, [""; 0], "{nobody}");
    }

    for (item, id) in ["a", "b"].into_iter().zip(&anns) {
        api.post(&format!("/v1/items/{item}/orders/{id}/confirm"), json!({"reference": "pay-1"})).await.expect("200");
    }
    assert_eq!(ids(&api, "reference=pay-1").await, anns[..2]);
    assert_eq!(ids(&api, "reference=cart'%C3%A91").await, anns[2..4]);
    api.get("/v1/orders/7").await.expect("not_found");
    api.get("/v1/orders").await.expect("invalid_request");
    shop.audit().await;
}

async fn an_order_appears_once_at_every_step_of_a_move(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let stores = shop.stores().await;
    api.create(json!({"id": "a", "stock": 9})).await;
    let id = api.place("a", "k", json!({"buyer": "ann", "reference": "pay-1"})).await.id();
    for to in ["hot", "normal"] {
        let mut mover = Mover::new(stores.clone(), "a".parse().unwrap(), Goal::MoveTo(to.parse().unwrap()), None);
        loop {
            let step = mover.plan().await.unwrap();
            let is_done = mover.take(step).await.unwrap().is_some();
            for query in ["buyer=ann", "reference=pay-1"] {
                assert_eq!(ids(&api, query).await, [id.as_str()]);
            }
            api.get(&format!("/v1/orders/{id}")).await.expect("200");
            if is_done {
                break;
            }
        }
    }
    api.delete("a").await.expect("204");
    assert_eq!(ids(&api, "reference=pay-1").await, [""; 0]);
    for store in [&shop.normal, &shop.hot].into_iter().filter(|_| engine == Engine::Mysql) {
        assert_eq!(store.number("SELECT count(*) FROM hotrow_references").await, 0);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_list_is_never_short_for_a_store_that_is_down() {
    let shop = Shop::on(Engine::Postgres).await;
    let proxy = Proxy::to(&shop.hot.url).await;
    shop.configure_urls(&shop.normal.url, &proxy.url, "");
    let api = shop.start().await;
    let mut orders = vec![];
    for store in ["normal", "hot"] {
        api.create(json!({"id": store, "stock": 9, "store": store})).await;
        orders.push(format!("/v1/orders/{}", api.buy(store, "ann").await.id()));
    }
    proxy.set(LinkState::Down);
    api.get("/v1/orders?buyer=ann").await.expect("unavailable");
    api.get(&orders[0]).await.expect("200");
    api.get(&orders[1]).await.expect("unavailable");
    proxy.set(LinkState::Up);
    eventually("it is back", async || api.get("/v1/orders?buyer=ann").await["data"][1]["item"] == "hot").await;
}

#[tokio::test]
async fn a_buyer_finds_only_their_own_public_orders_and_sets_no_reference() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(public_item("shown", json!({}))).await;
    api.create(json!({"id": "hidden", "stock": 9, "store": "hot"})).await;
    let ann = api.as_buyer("ann");
    ann.place("shown", "k", json!({"reference": "pay-1"})).await.expect("forbidden");
    let own = ann.place("shown", "k", json!({})).await.id();
    let hidden = api.buy("hidden", "ann").await.id();
    let mut others = vec![];
    for buyer in ["bob", "cat"] {
        others.push(api.place("shown", "k", json!({"buyer": buyer, "reference": "pay-1"})).await.id());
    }

    assert_covers(&ann.get("/v1/orders").await.json, json!({"data": [{"id": own}], "next": null}));
    assert_covers(&ann.get("/v1/orders?reference=pay-1&limit=1").await.json, json!({"data": [], "next": own}));
    ann.get("/v1/orders?buyer=bob").await.expect("forbidden");
    ann.get(&format!("/v1/orders/{own}")).await.expect("200");
    for id in [&hidden, &others[0]] {
        ann.get(&format!("/v1/orders/{id}")).await.expect("not_found");
    }
    api.signed_in(None).get("/v1/orders?buyer=ann").await.expect("unauthorized");
}

#[tokio::test]
async fn only_normal_pays_for_the_indexes() {
    let (shop, _api) = Shop::open(Engine::Sqlite).await;
    let indexes = "SELECT count(*) FROM sqlite_master WHERE name LIKE 'hotrow_orders_any%'";
    assert_eq!([shop.normal.number(indexes).await, shop.hot.number(indexes).await], [2, 0]);
    for (store, has_them) in [("normal", true), ("hot", false)] {
        let script = shop.hotrow(&["schema", "print", "--dialect", "mysql", "--store", store]).await.exits(0).stdout;
        assert_eq!(script.contains("hotrow_orders_any"), has_them);
    }
}
