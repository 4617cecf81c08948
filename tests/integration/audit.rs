//! `hotrow audit` passes a sound sale, also a running one, and catches each kind of corrupted row.

use std::collections::BTreeSet;
use std::sync::Arc;

use hotrow::config::Config;
use hotrow::metrics::Metrics;
use hotrow::store::{Auditor, Migrate, Stores};
use serde_json::{Value, json};

use crate::support::{Engine, Output, Shop, assert_mentions, on_every_engine};

on_every_engine!(
    each_kind_of_corruption_is_caught,
    corrupted_variants_and_refunds_are_caught,
    a_running_sale_passes,
    small_items_share_statements_and_a_large_one_is_sorted_on_disk
);

/// What is done to an item's rows, and what the audit must then say.
const CORRUPTIONS: [(&str, &str); 20] = [
    ("UPDATE hotrow_items SET available = available + 1 WHERE number = @", "available is 12, but the rows make it 11"),
    ("UPDATE hotrow_items SET reserved = 0 WHERE number = @", "reserved is 0"),
    ("UPDATE hotrow_items SET sold = sold + 1 WHERE number = @", "sold is 4"),
    ("UPDATE hotrow_items SET first_stock = 2 WHERE number = @", "oversold by"),
    ("UPDATE hotrow_items SET version = version + 1 WHERE number = @", "its ledger ends at"),
    ("UPDATE hotrow_items SET per_buyer_limit = 1 WHERE number = @", "held 2 units when the limit was 1"),
    ("DELETE FROM hotrow_orders WHERE item = @ AND buyer = 'paid'", "is in the ledger but has no row"),
    ("UPDATE hotrow_orders SET quantity = 2 WHERE item = @ AND buyer = 'paid'", "its rows make"),
    ("UPDATE hotrow_orders SET quantity = -1 WHERE item = @ AND buyer = 'paid'", "not valid"),
    (
        "UPDATE hotrow_orders SET status = 'confirmed' WHERE item = @ AND buyer = 'left'",
        "is confirmed, but the ledger made it cancelled",
    ),
    (
        "UPDATE hotrow_orders SET status = 'expired', revision = 2 WHERE item = @ AND buyer = 'paid'",
        "a step that the ledger lacks",
    ),
    ("UPDATE hotrow_orders SET expires_at = NULL WHERE item = @ AND buyer = 'waiting'", "would never expire"),
    ("UPDATE hotrow_orders SET idempotency_key = 'k' WHERE item = @ AND buyer = 'twice'", "two orders with the key"),
    ("UPDATE hotrow_orders SET buyer_hash = 1 WHERE item = @ AND buyer = 'paid'", "a retry would not find it"),
    ("UPDATE hotrow_standings SET held = 0 WHERE item = @", "the standing of buyer"),
    ("DELETE FROM hotrow_standings WHERE item = @", "their orders make [1, 0]"),
    ("DELETE FROM hotrow_ledger WHERE item = @ AND version = 2", "jumps from version 1 to 3"),
    (
        "UPDATE hotrow_ledger SET events = replace(events, 'cancelled', 'refunded') WHERE item = @",
        "which no rule allows",
    ),
    ("UPDATE hotrow_adjustments SET delta = 6 WHERE item = @", "is missing or differs"),
    ("INSERT INTO hotrow_adjustments VALUES (@, 'extra', 1, NULL, NULL, 0, NULL, NULL)", "is not in the ledger"),
];

async fn each_kind_of_corruption_is_caught(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let sell = async |item: &str| {
        api.create(json!({"id": item, "stock": 10, "per_buyer_limit": 2, "hold_seconds": 600})).await;
        let steps =
            [("paid", "k", "confirm"), ("left", "k", "cancel"), ("twice", "k", "confirm"), ("twice", "k2", "confirm")];
        for (buyer, key, verb) in steps {
            api.change(item, &api.place(item, key, json!({"buyer": buyer})).await.id(), verb).await.expect("200");
        }
        api.buy(item, "waiting").await.expect("201");
        api.adjust(item, "restock", json!({"delta": 5})).await.expect("201");
    };
    let items: Vec<_> = (0..=CORRUPTIONS.len()).map(|n| format!("item{n}")).collect();
    futures_util::future::join_all(items.iter().map(|item| sell(item))).await;
    shop.audit().await;

    for (item, (damage, finding)) in items.iter().zip(CORRUPTIONS) {
        let number = shop.normal.item_number(item).await;
        shop.normal.run(&damage.replace('@', &number.to_string())).await;
        assert_mentions(&shop.hotrow(&["audit", item]).await.exits(1).stdout, &[item, finding]);
    }
    let last = &items[CORRUPTIONS.len()];
    let all: Value = serde_json::from_str(&shop.hotrow(&["audit", "--json"]).await.exits(1).stdout).unwrap();
    let found: BTreeSet<_> =
        all["findings"].as_array().unwrap().iter().map(|it| it["item"].as_str().unwrap()).collect();
    assert_eq!(found, items.iter().filter(|item| *item != last).map(String::as_str).collect());
    shop.hotrow(&["audit", last]).await.exits(0);
    shop.normal.run(&format!("DELETE FROM hotrow_items WHERE id = '{last}'")).await;
    assert_mentions(&shop.hotrow(&["audit", "--json"]).await.exits(1).stdout, &["whose own row is gone"]);
    assert_mentions(&shop.hotrow(&["audit", last]).await.exits(2).stderr, &["there is no item"]);
}

async fn corrupted_variants_and_refunds_are_caught(engine: Engine) {
    let corruptions = [
        ("UPDATE hotrow_variants SET available = 5 WHERE item = @ AND number = 0", "\"S\": available is 5"),
        ("UPDATE hotrow_variants SET sold = 0 WHERE item = @ AND number = 1", "\"M\": sold is 0"),
        ("UPDATE hotrow_variants SET first_stock = 1 WHERE item = @ AND number = 0", "\"S\": oversold by"),
        ("DELETE FROM hotrow_variants WHERE item = @ AND number = 1", "\"M\", which has no row"),
        ("UPDATE hotrow_orders SET variant_lines = NULL WHERE item = @", "0 units in its lines"),
        ("UPDATE hotrow_orders SET refunds = replace(refunds, 'false', 'true') WHERE item = @", "its rows make"),
        ("UPDATE hotrow_orders SET refunds = replace(refunds, ':1', ':4') WHERE item = @", "do not add up"),
        ("UPDATE hotrow_adjustments SET variant = 'M' WHERE item = @", "is missing or differs"),
    ];
    let (shop, api) = Shop::open(engine).await;
    for (n, (damage, finding)) in corruptions.into_iter().enumerate() {
        let item = format!("item{n}");
        api.create(json!({"id": item, "stock": 9, "variants": [{"id": "S", "stock": 5}, {"id": "M"}]})).await;
        let lines = json!([{"variant": "S", "quantity": 3}, {"variant": "M"}]);
        let order = api.place(&item, "k", json!({"buyer": "ann", "lines": lines})).await.id();
        api.refund(&item, &order, "r", json!({"lines": [{"variant": "S"}], "restock": false})).await.expect("200");
        shop.hotrow(&["audit", &item]).await.exits(0);

        let number = shop.normal.item_number(&item).await;
        shop.normal.run(&damage.replace('@', &number.to_string())).await;
        assert_mentions(&shop.hotrow(&["audit", &item]).await.exits(1).stdout, &[finding]);
    }
}

async fn a_running_sale_passes(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 1_000_000, "per_buyer_limit": 1000, "hold_seconds": 1, "store": "hot"}))
        .await;
    let sale = async {
        for round in 0.. {
            let ids = api.fill("a", &format!("b{round}-"), 50).await;
            let second = api.place("a", &ids[2], json!({"buyer": "regular"}));
            tokio::join!(second, api.change("a", &ids[0], "confirm"), api.adjust("a", &ids[1], json!({"delta": -1})));
        }
    };
    let audits = async {
        while api.metric("holds_expired").await < 500.0 {
            shop.audit().await;
        }
    };
    tokio::select! { () = sale => unreachable!(), () = audits => {} }
}

async fn small_items_share_statements_and_a_large_one_is_sorted_on_disk(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let rows = (0..2500).map(|n| format!("item{n},40000,{}\n", if n % 10 == 0 { "hot" } else { "normal" }));
    std::fs::write(shop.folder.path().join("items.csv"), format!("id,stock,store\n{}", rows.collect::<String>()))
        .unwrap();
    shop.hotrow(&["items", "import", "items.csv"]).await.exits(0);
    let orders: Vec<_> =
        (0..1000).map(|n| json!({"item": format!("item{}", 2 * n), "buyer": "ann", "key": "k"})).collect();
    api.post("/v1/order-batches", json!({"orders": orders})).await.expect("200");
    api.fill("item1001", "b", 33_000).await;

    let metrics = Arc::new(Metrics::default());
    let config = Config::load(&shop.config_path()).unwrap();
    let stores = Stores::open(&config.stores, Migrate::Never, &metrics).await.unwrap();
    let mut auditor = Auditor::new(&stores, |_| ());
    auditor.check_everything().await.unwrap();
    assert_eq!((auditor.items, auditor.orders, auditor.findings), (2500, 34_000, vec![]));
    let metrics = metrics.text();
    let counts = metrics.lines().filter(|line| line.starts_with("hotrow_store_statements"));
    let statements: u64 = counts.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum();
    assert!(statements < 300, "{metrics}");

    let mut command = shop.command(env!("CARGO_BIN_EXE_hotrow"));
    let output = Output::of(command.args(["audit", "item1001"]).env("TMPDIR", "/nonexistent")).await;
    assert_mentions(&output.exits(2).stderr, &["set TMPDIR"]);
}
