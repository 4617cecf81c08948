//! `hotrow-bench`, for correctness only. It exits 0 only if what was acknowledged is what is stored.

use crate::support::{Engine, Output, Shop, assert_mentions};

const BENCH: &str = env!("CARGO_BIN_EXE_hotrow-bench");

#[tokio::test]
async fn a_hundred_thousand_buyers_race_for_five_thousand_units() {
    let (shop, api) = Shop::open(Engine::Postgres).await;
    let url = format!("http://{}", api.address);
    Output::of(shop.command(BENCH).args(["run", "--url", &url, "--buyers", "50", "--stock", "50"])).await.exits(0);
    assert!(api.pages("/v1/items", 9).await.is_empty(), "it removes its own item");

    Output::of(shop.command(BENCH).args(["run", "--url", &url, "--keep"])).await.exits(0);
    let items = api.pages("/v1/items", 9).await;
    assert_eq!(api.counts(items[0]["id"].as_str().unwrap()).await, [0, 0, 5000]);
    assert_eq!(api.metric(r#"requests_total{route="place_order",outcome="sold_out"}"#).await, 95_000.0);
    shop.audit().await;
}

#[tokio::test]
async fn every_workload_reconciles_and_the_unguarded_peer_is_caught() {
    let shop = Shop::on(Engine::Sqlite).await;
    let redis = std::env::var("REDIS_URL").expect("this test needs Redis: start it with tests/run");
    let mut compare = shop.command(BENCH);
    compare.env_remove("HOTROW_CONFIG").args(["compare", "--brief", "--json", "report.json", "--html", "report.html"]);
    let report =
        Output::of(compare.args(["--database", &Engine::Postgres.server_url(), "--redis", &redis])).await.exits(0);
    assert_mentions(
        &report.stdout,
        &["OVERSOLD", "ids match", "redis-stream", "split-stock", "real-sale", "move-large"],
    );
    assert_mentions(&std::fs::read_to_string(shop.folder.path().join("report.html")).unwrap(), &["<svg"]);
}

#[tokio::test]
async fn a_baseline_takes_turns_with_hotrow_on_earlier_orders_that_stay() {
    let shop = Shop::on(Engine::Sqlite).await;
    let this_build = std::path::Path::new(BENCH).parent().unwrap();
    let mut compare = shop.command(BENCH);
    compare.env_remove("HOTROW_CONFIG").args(["compare", "--brief", "--repeats", "2", "--json", "report.json"]);
    compare.args(["--workloads", "aged,sold-out-aged,real-sale", "--peers", "--baseline"]).arg(this_build);
    let output = Output::of(compare.args(["--database", &Engine::Postgres.server_url()])).await.exits(0);
    assert_mentions(&output.stdout, &["Against the baseline"]);

    let report = std::fs::read_to_string(shop.folder.path().join("report.json")).unwrap();
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let cases = report["results"].as_array().unwrap();
    assert_eq!(cases.len(), 6);
    for case in cases {
        let earlier_orders = |trial: usize| case["samples"][trial]["figures"]["earlier_orders"].as_f64().unwrap();
        assert!(0.0 < earlier_orders(0) && earlier_orders(0) < earlier_orders(1), "{case}");
        if cfg!(target_os = "linux") {
            assert!(case["samples"][0]["service_cpu_micros"].as_f64().unwrap() > 0.0, "{case}");
            assert!(case["samples"][0]["stores_cpu_micros"].as_f64().unwrap() > 0.0, "{case}");
        }
    }
}
