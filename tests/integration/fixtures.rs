//! Stores as earlier releases left them, which every later one must open whole. Never edit a fixture:
//! a new schema version adds a folder.

use serde_json::json;

use crate::support::{Engine, Shop, covers, item_path, on_every_engine};

on_every_engine!(schema_version_1_opens_whole);

pub fn fixture(path: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

async fn schema_version_1_opens_whole(engine: Engine) {
    let read = |name| fixture(&format!("1/{}/{name}", engine.dialect()));
    let shop = Shop::on(engine).await;
    for (store, rows) in [(&shop.normal, "normal.sql"), (&shop.hot, "hot.sql")] {
        store.run_script(&read("schema.sql")).await;
        store.run_script(&read(rows)).await;
    }
    let api = shop.start().await;
    shop.audit().await;
    shop.migrator(&["verify"]).await.exits(0);

    // What the release that wrote the stores answered, by path.
    let answers: serde_json::Map<_, _> = serde_json::from_str(&read("answers.json")).unwrap();
    for (path, then) in &answers {
        let now = api.get(path).await.expect("200");
        assert!(covers(&now.json, then), "{path} was {then} and is {}", now.text());
    }

    for (item, store, elsewhere) in [("stayed", "normal", "hot"), ("moved", "hot", "normal")] {
        assert_eq!(answers[&item_path(item)]["store"], store);
        let orders = answers[&(item_path(item) + "/orders")]["data"].as_array().unwrap();
        // Each buyer is named after the state of their order.
        for status in ["reserved", "confirmed", "cancelled", "expired", "refunded"] {
            let replay = api.buy(item, status).await;
            let order = orders.iter().find(|it| it["buyer"] == status);
            let replayed = if ["reserved", "confirmed"].contains(&status) {
                assert_eq!(replay.header("idempotent-replayed"), Some("true"));
                &replay.json
            } else {
                assert_eq!(replay.outcome(), format!("order_{status}"));
                &replay["order"]
            };
            assert!(covers(replayed, order.unwrap()), "{}", replay.text());
            assert_eq!(replayed["refunded"], i64::from(status == "refunded"));
        }
        let found = api.pages("/v1/orders?buyer=confirmed", 9).await;
        assert!(found.iter().any(|order| order["item"] == item));
        let restock = api.adjust(item, "restock", json!({"delta": 5, "reason": "found more"})).await;
        assert_eq!(restock.header("idempotent-replayed"), Some("true"));
        api.place(item, "again", json!({"buyer": "confirmed"})).await.expect("limit_reached");
        api.buy(item, "newcomer").await.expect("201");
        shop.migrator(&["move", item, "--to", elsewhere]).await.exits(0);
        assert_eq!(api.counts(item).await, [12, 2, 1]);
    }
    api.erase("refunded").await.expect("204");
    assert!(api.pages("/v1/orders?buyer=refunded", 9).await.is_empty());
    shop.audit().await;
}
