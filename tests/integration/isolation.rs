//! One locked, full or unreachable item or store leaves the others alone.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Cut, Engine, LinkState, Proxy, Shop, eventually, on_engines, tally};

on_engines!(postgres Postgres, mysql Mysql; [
    a_locked_hot_row_holds_no_more_connections_than_its_width,
    many_locked_rows_do_not_fill_the_pool,
    a_full_lane_refuses_orders_at_once_and_still_takes_confirms,
    a_store_that_is_down_stops_only_its_own_items,
    orders_do_not_queue_behind_commits_that_hang,
    a_request_that_the_database_rejects_fails_alone,
]);

const PATIENT: &str = "[queue]\nrequest_timeout = '60s'";

async fn a_locked_hot_row_holds_no_more_connections_than_its_width(engine: Engine) {
    for width in [1, 3] {
        let shop = Shop::on(engine).await;
        shop.configure(&format!("{PATIENT}\nwidth = {width}"));
        let api = shop.start().await;
        for (id, store) in [("locked", "hot"), ("neighbour", "hot"), ("plain", "normal")] {
            api.create(json!({"id": id, "stock": 1000, "store": store})).await;
        }
        let name = &shop.hot.name;
        let waiters = match engine {
            Engine::Postgres => format!(
                "SELECT count(*) FROM pg_stat_activity WHERE application_name = '{name}' AND wait_event_type = 'Lock'"
            ),
            _ => format!(
                "SELECT count(*) FROM information_schema.processlist WHERE db = '{name}' AND info LIKE 'UPDATE JSON_TABLE%'"
            ),
        };
        let lock = shop.hot.lock_items("locked").await;
        let mut watcher = shop.hot.session().await;
        let meanwhile = async {
            eventually("the storm has arrived", async || api.metric("queued_requests").await == 200.0).await;
            let mut most = 0;
            for n in 0..40 {
                api.buy("plain", &format!("b{n}")).await.expect("201");
                api.buy("neighbour", &format!("b{n}")).await.expect("201");
                most = most.max(watcher.number(&waiters).await);
            }
            assert!((1..=width).contains(&most), "{most} connections waited at width {width}");
            assert_eq!(api.counts("locked").await, [1000, 0, 0]);
            drop(lock);
        };
        assert_eq!(tally(&tokio::join!(api.crowd("locked", "b", 200), meanwhile).0), "201: 200");
    }
}

async fn many_locked_rows_do_not_fill_the_pool(engine: Engine) {
    let shop = Shop::on(engine).await;
    shop.configure(&format!("pool_size = 4\n{PATIENT}"));
    let api = shop.start().await;
    let locked: Vec<_> = (0..40).map(|n| format!("locked{n}")).collect();
    for id in locked.iter().chain([&"free".into()]) {
        api.create(json!({"id": id, "stock": 1000, "store": "hot"})).await;
    }
    let lock = shop.hot.lock_items("locked%").await;
    let meanwhile = async {
        eventually("all are waiting", async || api.metric("queued_requests").await == 40.0).await;
        let before = api.metric(r#"retries_total{cause="unavailable"}"#).await;
        for n in 0..30 {
            api.fill("free", &format!("b{n}-"), n + 1).await;
        }
        assert_eq!(api.metric(r#"retries_total{cause="unavailable"}"#).await, before, "nobody found the pool empty");
        drop(lock);
    };
    assert_eq!(tally(&tokio::join!(join_all(locked.iter().map(|id| api.buy(id, "ann"))), meanwhile).0), "201: 40");
}

async fn a_full_lane_refuses_orders_at_once_and_still_takes_confirms(engine: Engine) {
    let shop = Shop::on(engine).await;
    shop.configure(&format!("{PATIENT}\nlane_depth = 10"));
    let api = shop.start().await;
    for id in ["a", "b"] {
        api.create(json!({"id": id, "stock": 1000, "hold_seconds": 600})).await;
    }
    let paid = api.buy("a", "payer").await.id();
    let lock = shop.normal.lock_items("a").await;
    let refused = r#"requests_total{route="place_order",outcome="overloaded"}"#;
    let meanwhile = async {
        // At most ten are in the stuck commit and ten wait, and the lock is still held.
        eventually("the rest are refused", async || api.metric(refused).await >= 80.0).await;
        api.buy("b", "ann").await.expect("201");
        let release = async {
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            drop(lock);
        };
        tokio::join!(api.change("a", &paid, "confirm"), release).0.expect("200");
    };
    let (storm, ()) = tokio::join!(api.crowd("a", "b", 100), meanwhile);
    let placed = storm.iter().filter(|answer| answer.status == 201).count();
    assert_eq!(tally(&storm), format!("201: {placed}, overloaded: {}", 100 - placed));
    assert!(storm.iter().all(|answer| answer.status == 201 || answer.header("retry-after").is_some()));
    assert_eq!(api.counts("a").await[1..], [placed as i64, 1]);
}

async fn a_store_that_is_down_stops_only_its_own_items(engine: Engine) {
    let shop = Shop::on(engine).await;
    let proxies = [Proxy::to(&shop.normal.url).await, Proxy::to(&shop.hot.url).await];
    shop.configure_urls(&proxies[0].url, &proxies[1].url, "");
    let api = shop.start().await;
    let stores = ["normal", "hot"];
    for store in stores {
        api.create(json!({"id": store, "stock": 1000, "store": store})).await;
    }
    for (down, up) in [(0, 1), (1, 0)] {
        proxies[down].set(LinkState::Down);
        eventually("it is seen to be down", async || {
            api.get("/readyz").await.expect("200")["stores"][stores[down]] == "down"
        })
        .await;
        api.buy(stores[down], "ann").await.expect("unavailable");
        api.buy(stores[up], "bob").await.expect("201");
        proxies[down].set(LinkState::Up);
        eventually("it is seen to be up", async || api.get("/readyz").await["stores"][stores[down]] == "up").await;
        eventually("it sells again", async || api.buy(stores[down], "ann").await.status == 201).await;
    }

    proxies[1].set(LinkState::Down);
    let late = shop.start().await;
    late.buy("normal", "cat").await.expect("201");
    late.get("/v1/items/absent").await.expect("not_found");
    late.post("/v1/items", json!({"id": "new", "stock": 1, "store": "hot"})).await.expect("unavailable");
    late.get("/v1/items/new").await.expect("not_found");
    proxies[1].set(LinkState::Up);
    eventually("a store that was down at the start is taken into use", async || {
        late.buy("hot", "cat").await.status == 201
    })
    .await;
    proxies.iter().for_each(|proxy| proxy.set(LinkState::Down));
    eventually("with no store the instance is not ready", async || late.get("/readyz").await.status == 503).await;
}

/// So it is on a MariaDB that waits for disk space. Reads go on, and the health probe passes.
async fn orders_do_not_queue_behind_commits_that_hang(engine: Engine) {
    let shop = Shop::on(engine).await;
    let proxy = Proxy::to(&shop.hot.url).await;
    shop.configure_urls(&shop.normal.url, &proxy.url, PATIENT);
    let api = shop.start().await;
    api.create(json!({"id": "a", "stock": 99, "store": "hot"})).await;
    api.buy("a", "ann").await.expect("201");
    let gauge = async || api.metric(r#"store_up{store="hot"}"#).await;
    proxy.cut_at("confirmed", Cut::Hang);
    let meanwhile = async {
        eventually("the alert's gauge falls", async || gauge().await == 0.0).await;
        assert_eq!(tally(&api.crowd("a", "late", 20).await), "unavailable: 20");
        proxy.cut_at("no statement holds this", Cut::Hang);
    };
    tokio::join!(api.buy("a", "bob"), meanwhile).0.expect("201");
    eventually("the gauge rises", async || gauge().await == 1.0).await;
    assert_eq!(tally(&api.crowd("a", "late", 20).await), "201: 20");
}

async fn a_request_that_the_database_rejects_fails_alone(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 1000})).await;
    let chokes_on_200 = match engine {
        Engine::Postgres => "ADD CHECK (1 / (quantity - 200) < 9)",
        _ => "MODIFY quantity TINYINT NOT NULL",
    };
    shop.normal.run(&format!("ALTER TABLE hotrow_orders {chokes_on_200}")).await;
    let order =
        |n| json!({"item": "a", "buyer": format!("b{n}"), "key": "k", "quantity": if n == 41 { 200 } else { 1 }});
    let answer = api.post("/v1/order-batches", json!({"orders": (0..100).map(order).collect::<Vec<_>>()})).await;
    for (n, result) in answer["results"].as_array().unwrap().iter().enumerate() {
        assert_eq!(result["status"], if n == 41 { 503 } else { 201 });
    }
    assert_eq!(api.counts("a").await, [901, 0, 99]);
}
