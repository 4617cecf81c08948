//! `hotrow orders export`, and the views for analysts.

use std::collections::{BTreeMap, BTreeSet};

use hotrow::domain::moves::Goal;
use hotrow::migrator::Mover;
use serde_json::json;

use crate::support::{BackgroundSale, Client, Engine, Shop, assert_mentions, from_now, on_every_engine};

on_every_engine!(the_export_and_the_views_agree_on_the_revenue, every_order_is_exported_once);

const DAY: i64 = 24 * 60 * 60;

type Row = BTreeMap<String, String>;

async fn export(shop: &Shop, options: &[&str]) -> Vec<Row> {
    let file = shop.hotrow(&[&["orders", "export"], options].concat()).await.exits(0).stdout;
    csv::Reader::from_reader(file.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// Leaves 2 x 700 + 1 x 1000 + 2 x 500 paid for.
async fn sell(api: &Client) {
    api.create(json!({"id": "=lamp", "stock": 9, "price": 700, "currency": "EUR"})).await;
    let order = api.place("=lamp", "k", json!({"buyer": "@ann", "quantity": 3, "reference": "+pay;=1"})).await.id();
    api.refund("=lamp", &order, "r", json!({"quantity": 1})).await.expect("200");
    api.change("=lamp", &api.buy("=lamp", "Total").await.id(), "refund").await.expect("200");

    let types = json!([{"id": "adult"}, {"id": "-é\"", "price": 500}]);
    api.create(json!({"id": "gig", "stock": 9, "price": 1000, "currency": "EUR", "variants": types})).await;
    let lines = json!([{"variant": "adult"}, {"variant": "-é\"", "quantity": 4}]);
    let order = api.place("gig", "k", json!({"buyer": "cat", "lines": lines})).await.id();
    for key in ["r1", "r2"] {
        api.refund("gig", &order, key, json!({"lines": [{"variant": "-é\""}]})).await.expect("200");
    }
}

async fn the_export_and_the_views_agree_on_the_revenue(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    sell(&api).await;
    let rows = export(&shop, &[]).await;
    let shown =
        ["item", "variant", "buyer", "status", "quantity", "refunded", "unit_price", "minor_digits", "reference"];
    let lines: Vec<_> = rows.iter().map(|row| shown.map(|column| row[column].as_str()).join("|")).collect();
    let expected = [
        "'=lamp||'@ann|confirmed|3|1|700|2|'+pay;=1",
        "'=lamp||Total|refunded|1|1|700|2|",
        "gig|adult|cat|confirmed|1|0|1000|2|",
        "gig|'-é\"|cat|confirmed|4|2|500|2|",
    ];
    assert_eq!(lines, expected);
    let second = rows[1]["created_at"].as_str();
    assert_eq!(export(&shop, &["--to", second]).await, rows[..1]);
    assert_eq!(export(&shop, &["--from", second, "--item", "=lamp"]).await, rows[1..2]);
    assert_mentions(&shop.hotrow(&["orders", "export", "--item", "x"]).await.exits(2).stderr, &["no item \"x\""]);

    let days = format!("created_at BETWEEN '{}' AND '{}'", &from_now(-2 * DAY)[..10], &from_now(2 * DAY)[..10]);
    let revenue = format!(
        "SELECT coalesce(sum((quantity - refunded) * unit_price), 0) FROM hotrow_report_orders
         WHERE status = 'confirmed' AND currency = 'EUR' AND {days}"
    );
    let in_all_stores = async |sql: &str| shop.normal.number(sql).await + shop.hot.number(sql).await;
    let mut mover = Mover::new(shop.stores().await, "gig".parse().unwrap(), Goal::MoveTo("hot".parse().unwrap()), None);
    loop {
        assert_eq!(in_all_stores(&revenue).await, 3400);
        assert_eq!(in_all_stores("SELECT coalesce(sum(sold), 0) FROM hotrow_report_items").await, 5);
        let step = mover.plan().await.unwrap();
        if mover.take(step).await.unwrap().is_some() {
            break;
        }
    }
    assert_eq!(
        in_all_stores("SELECT count(*) FROM hotrow_report_orders WHERE item = '=lamp' AND refunded = 1").await,
        2
    );
    assert_eq!(export(&shop, &[]).await, rows);
}

/// Small items share statements, and large and moving ones are paged.
async fn every_order_is_exported_once(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    let sheet: String =
        (0..2500).map(|n| format!("item{n},9999,{}\n", if n % 500 == 7 { "hot" } else { "normal" })).collect();
    std::fs::write(shop.folder.path().join("items.csv"), format!("id,stock,store\n{sheet}")).unwrap();
    shop.hotrow(&["items", "import", "items.csv"]).await.exits(0);
    let mut placed = BTreeSet::new();
    for (item, orders) in [(0, 3), (7, 2), (900, 3999), (1200, 1), (1201, 5000), (1507, 1000), (2499, 2)] {
        placed.extend(api.fill(&format!("item{item}"), "b", orders).await);
    }
    api.create(json!({"id": "busy", "stock": 1_000_000, "hold_seconds": 600})).await;
    let traffic = BackgroundSale::start("busy", &[&api]);
    let moves = async {
        for to in ["hot", "normal"] {
            shop.migrator(&["move", "item1201", "item0", "--to", to]).await.exits(0);
        }
    };
    let exports = async {
        for _ in 0..3 {
            let rows = export(&shop, &[]).await.into_iter().filter(|row| row["item"] != "busy");
            let ids: Vec<_> = rows.map(|row| row["order_id"].clone()).collect();
            assert_eq!(ids.len(), placed.len());
            assert!(BTreeSet::from_iter(ids) == placed);
        }
    };
    tokio::join!(moves, exports);
    traffic.finish(&api).await;
}
