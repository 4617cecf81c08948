//! However many clients read, and whatever they ask for, the sale keeps its connections.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Cut, Engine, LinkState, Proxy, Shop, eventually, on_engines, on_every_engine, tally};

on_every_engine!(
    a_filtered_list_takes_bounded_steps_to_its_end,
    a_crowd_of_followers_shares_its_reads,
    the_database_ends_a_statement_that_was_given_up_on,
);

mod servers {
    use super::*;

    on_engines!(postgres Postgres, mysql Mysql; [
        slow_lists_keep_to_their_share_and_close_only_their_own_connections,
        a_store_that_is_back_sells_while_another_hangs,
    ]);
}

async fn slow_lists_keep_to_their_share_and_close_only_their_own_connections(engine: Engine) {
    let shop = Shop::on(engine).await;
    let proxy = Proxy::to(&shop.hot.url).await;
    shop.configure_urls(&shop.normal.url, &proxy.url, "pool_size = 8\ntimeout = '8s'");
    let api = shop.start().await;
    for id in ["listed", "selling"] {
        api.create(json!({"id": id, "stock": 1000, "store": "hot"})).await;
        api.buy(id, "ann").await.expect("201");
    }
    let closed_before = proxy.counts().closed;
    proxy.cut_at("refunded", Cut::Hang);
    let lists = join_all((0..20).map(|_| api.get("/v1/items/listed/orders?status=refunded")));
    let meanwhile = async {
        eventually("the lists hang", async || proxy.counts().hung >= 2).await;
        api.fill("selling", "b", 100).await;
        api.adjust("selling", "k", json!({"delta": 1})).await.expect("201");
        assert_eq!(api.counts("listed").await, [999, 0, 1]);
        assert_eq!(proxy.counts().hung, 2, "a quarter of the pool");
    };
    assert_eq!(tally(&tokio::join!(lists, meanwhile).0), "unavailable: 20");
    api.buy("selling", "bob").await.expect("201");
    let counts = proxy.counts();
    assert!(counts.closed - closed_before <= counts.hung, "{counts:?}");
}

async fn a_store_that_is_back_sells_while_another_hangs(engine: Engine) {
    let shop = Shop::on(engine).await;
    let proxies = [Proxy::to(&shop.normal.url).await, Proxy::to(&shop.hot.url).await];
    shop.configure_urls(&proxies[0].url, &proxies[1].url, "timeout = '60s'\nconnect_timeout = '60s'");
    let api = shop.start().await;
    api.create(json!({"id": "a", "stock": 9})).await;
    api.buy("a", "ann").await.expect("201");
    proxies[1].set(LinkState::Silent);
    proxies[0].set(LinkState::Down);
    let sale = async {
        // The lane asks the other store whether the item has gone there.
        api.buy("a", "ann").await.expect("unavailable");
        proxies[0].set(LinkState::Up);
        eventually("it sells again", async || api.buy("a", "bob").await.status == 201).await;
    };
    tokio::time::timeout(std::time::Duration::from_secs(40), sale).await.expect("it waited for the other store");
}

async fn the_database_ends_a_statement_that_was_given_up_on(engine: Engine) {
    let shop = Shop::on(engine).await;
    shop.configure("timeout = '1s'");
    let stores = shop.stores().await;
    let name = &shop.hot.name;
    let (endless, still_running) = match engine {
        Engine::Postgres => (
            "SELECT 1::bigint AS now FROM pg_sleep(60)",
            format!(
                "SELECT count(*) FROM pg_stat_activity WHERE application_name = '{name}' AND wait_event = 'PgSleep'"
            ),
        ),
        // Unlike SLEEP, this does not notice that its client has left.
        Engine::Mysql => (
            "SELECT BENCHMARK(1000000000, MD5(RAND())) AS now",
            format!(
                "SELECT count(*) FROM information_schema.processlist WHERE db = '{name}' AND info LIKE 'SELECT now%'"
            ),
        ),
        // A running statement keeps its snapshot, which a checkpoint reports as busy.
        Engine::Sqlite => (
            "WITH RECURSIVE up (n) AS (SELECT 1 FROM hotrow_identity UNION ALL SELECT n + 1 FROM up LIMIT 2000000000)
             SELECT max(n) AS now FROM up",
            "PRAGMA wal_checkpoint(TRUNCATE)".into(),
        ),
    };
    shop.hot.run(&format!("DROP VIEW hotrow_clock; CREATE VIEW hotrow_clock AS {endless}")).await;
    let error = stores.hot()[0].clock().await.unwrap_err();
    assert!(error.to_string().contains("timed out"), "{error}");
    eventually("the statement ends", async || shop.hot.number(&still_running).await == 0).await;
}

async fn a_filtered_list_takes_bounded_steps_to_its_end(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 1_000_000})).await;
    let guest_orders = async |keys: std::ops::Range<usize>| {
        let orders: Vec<_> = keys.map(|key| json!({"item": "a", "buyer": "guest", "key": key.to_string()})).collect();
        api.post("/v1/order-batches", json!({"orders": orders})).await.expect("200");
    };
    guest_orders(0..600).await;
    let ids = api.fill("a", "b", 21_000).await;
    guest_orders(600..1200).await;
    api.change("a", &ids[20_999], "refund").await.expect("200");

    let first = api.get("/v1/items/a/orders?status=refunded").await;
    assert_eq!((&first["data"], &first["next"]), (&json!([]), &json!(ids[20_000 - 600 - 1])));
    let refunded = api.pages("/v1/items/a/orders?status=refunded", 100).await;
    assert_eq!(refunded.iter().map(|order| &order["id"]).collect::<Vec<_>>(), [&json!(ids[20_999])]);

    // A buyer with few orders needs one page, and one with many is listed like a status.
    let few = api.get("/v1/items/a/orders?buyer=b20999").await;
    assert_eq!((&few["data"][0]["id"], &few["next"]), (&json!(ids[20_999]), &Value::Null));
    let many = api.pages("/v1/items/a/orders?buyer=guest&status=confirmed", 250).await;
    assert_eq!(many.len(), 1200);
    assert!(many.windows(2).all(|pair| pair[0]["id"].as_str() < pair[1]["id"].as_str() && pair[1]["buyer"] == "guest"));
    drop(shop);
}

async fn a_crowd_of_followers_shares_its_reads(engine: Engine) {
    const FOLLOWERS: usize = 60;
    const ROUNDS: usize = 4;
    let (_shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 1000})).await;
    let follow = async |limit: usize| {
        let mut events = Vec::<Value>::new();
        let mut after = String::new();
        while events.len() < ROUNDS * 50 {
            let page = api.get(&format!("/v1/items/a/events?limit={limit}&wait=30{after}")).await.expect("200");
            events.extend(page["data"].as_array().unwrap().iter().cloned());
            after = format!("&after={}", page["next"].as_str().unwrap());
        }
        events
    };
    let sell = async {
        for round in 0..ROUNDS {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            api.fill("a", &format!("b{round}-"), 50).await;
        }
    };
    let (followed, ()) = tokio::join!(join_all((0..FOLLOWERS).map(|n| follow(7 + n))), sell);
    let pages = api.metric(r#"requests_total{route="list_events""#).await;
    let reads = api.statements("normal", "ledger").await;
    assert!(pages > (FOLLOWERS * ROUNDS) as f64 && reads < pages / 4.0, "{reads} reads for {pages} pages");
    let alone = api.pages("/v1/items/a/events", 1000).await;
    assert!(followed.iter().all(|events| *events == alone));

    // Even while others wait, a client that does not sees what was committed before it asked.
    let resume = format!("/v1/items/a/events?after={}", alone.last().unwrap()["id"].as_str().unwrap());
    let elsewhere = async {
        assert_eq!(api.get(&resume).await["data"], json!([]));
        api.buy("a", "ann").await.expect("201");
        assert_eq!(api.get(&resume).await["data"][0]["buyer"], "ann");
    };
    let waiting = format!("{resume}&wait=30");
    tokio::join!(api.get(&waiting), elsewhere).0.expect("200");
}
