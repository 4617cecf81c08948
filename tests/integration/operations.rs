//! What an operator relies on: the embedded default, the drain, logs, metrics and the OpenAPI document.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{
    ADMIN_KEY, API_KEY, Engine, Instance, Output, Shop, TOKEN_SECRET, assert_mentions, eventually, tally,
};

#[tokio::test]
async fn the_embedded_default_prints_commands_that_work() {
    let folder = tempfile::tempdir().unwrap();
    let command = |program| {
        let mut command = Command::new(program);
        command.current_dir(&folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command
    };
    let api = Instance::start(command(env!("CARGO_BIN_EXE_hotrow")).args(["serve", "--listen", "127.0.0.1:0"])).await;
    eventually("the commands are printed", async || api.log().matches("  curl ").count() == 3).await;
    let mut last = Value::Null;
    for line in api.log().lines().filter(|line| line.starts_with("  curl ")) {
        last = serde_json::from_str(&Output::of(command("sh").args(["-c", line])).await.exits(0).stdout).unwrap();
    }
    assert_eq!((&last["sold"], &last["store"]), (&json!(1), &json!("hot")));
    for file in ["admin.key", "api.key", "token.secret"] {
        let path = folder.path().join("hotrow-data").join(file);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!api.log().contains(std::fs::read_to_string(path).unwrap().trim()));
    }
    Output::of(command(env!("CARGO_BIN_EXE_hotrow")).arg("audit")).await.exits(0);
}

#[tokio::test]
async fn sigterm_answers_what_is_in_the_lanes() {
    let shop = Shop::on(Engine::Postgres).await;
    shop.configure("[queue]\nrequest_timeout = '60s'\n[log]\nformat = 'json'\nlevel = 'debug'");
    let mut api = shop.start().await;
    api.create(json!({"id": "a", "stock": 100})).await;
    let lock = shop.normal.lock_items("a").await;
    let headers = [("idempotency-key", "k"), ("prefer", "respond-async")];
    api.send("POST", "/v1/items/a/orders", &headers, r#"{"buyer": "polling"}"#).await.expect("202");
    let stop = async {
        eventually("all are waiting", async || api.metric("queued_requests").await == 31.0).await;
        api.signal("TERM").await;
        eventually("the drain starts", async || api.log().contains("draining")).await;
        drop(lock);
    };
    assert_eq!(tally(&tokio::join!(api.crowd("a", "b", 30), stop).0), "201: 30");
    assert!(api.process.wait().await.unwrap().success());
    assert_eq!(shop.normal.number("SELECT sold FROM hotrow_items").await, 31);

    let log = api.log();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    assert!([ADMIN_KEY, API_KEY, TOKEN_SECRET, "postgres://"].iter().all(|secret| !log.contains(secret)), "{log}");
}

#[tokio::test]
async fn the_drain_ends_at_its_deadline() {
    let shop = Shop::on(Engine::Postgres).await;
    shop.configure("[queue]\nrequest_timeout = '1h'\n[http]\nshutdown_timeout = '1s'");
    let mut api = shop.start().await;
    api.create(json!({"id": "a", "stock": 100})).await;
    let _lock = shop.normal.lock_items("a").await;
    let headers = [("idempotency-key", "k"), ("prefer", "respond-async")];
    api.send("POST", "/v1/items/a/orders", &headers, r#"{"buyer": "ann"}"#).await.expect("202");
    api.signal("TERM").await;
    assert!(api.process.wait().await.unwrap().success());
    assert_mentions(&api.log(), &["shutdown deadline"]);
}

#[tokio::test]
async fn metrics_count_outcomes_and_take_no_label_from_a_request() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(json!({"id": "needle", "stock": 3})).await;
    api.crowd("needle", "needle", 10).await;
    api.buy("needle-unknown", "ann").await;
    api.get("/needle").await;
    for (series, value) in [
        (r#"requests_total{route="place_order",outcome="created"}"#, 3.0),
        (r#"requests_total{route="place_order",outcome="sold_out"}"#, 7.0),
        (r#"request_seconds_count{route="place_order"}"#, 11.0),
        ("orders_placed_total", 3.0),
        ("batch_size_sum", 3.0),
    ] {
        assert_eq!(api.metric(series).await, value, "{series}");
    }
    let metrics = api.get("/metrics").await;
    assert_mentions(metrics.text(), &["hotrow_lane_depth_max", "hotrow_pool_wait_seconds_count{store=\"hot\"}"]);
    assert!(!metrics.text().contains("needle"));
}

#[tokio::test]
async fn the_openapi_document_is_current_and_each_operation_has_a_route() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    let document = api.signed_in(None).get("/openapi.json").await.expect("200");
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/openapi.json");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(path, document.text()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == document.text(), "run `UPDATE_OPENAPI=1 tests/run openapi`");

    for name in document.text().split("\"$ref\": \"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.json.pointer(name).is_some(), "{name} is not defined");
    }
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let answer =
                api.send(&method.to_uppercase(), &path.replace(['{', '}'], "").replace("/id", "/1"), &[], "").await;
            assert!(answer.status != 405 && !answer.text().contains("no such route"), "{method} {path}");
        }
    }
}
