//! `hotrow audit` passes a sound sale, also a running one, and catches each kind of corrupted row.

use serde_json::json;

use crate::support::{Engine, Shop, assert_mentions, on_every_engine};

on_every_engine!(each_kind_of_corruption_is_caught, a_running_sale_passes);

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
    ("INSERT INTO hotrow_adjustments VALUES (@, 'extra', 1, NULL, NULL, 0)", "is not in the ledger"),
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
        let number = shop.normal.number(&format!("SELECT number FROM hotrow_items WHERE id = '{item}'")).await;
        shop.normal.run(&damage.replace('@', &number.to_string())).await;
        assert_mentions(&shop.hotrow(&["audit", item]).await.exits(1).stdout, &[item, finding]);
    }
    let last = &items[CORRUPTIONS.len()];
    shop.hotrow(&["audit", last]).await.exits(0);
    shop.normal.run(&format!("DELETE FROM hotrow_items WHERE id = '{last}'")).await;
    assert_mentions(&shop.hotrow(&["audit", "--json"]).await.exits(1).stdout, &["whose own row is gone"]);
    assert_mentions(&shop.hotrow(&["audit", last]).await.exits(2).stderr, &["there is no item"]);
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
