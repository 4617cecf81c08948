//! The migration from schema 1: by hotrow and by hand, killed and run again, and with 0.1 still running.

use serde_json::{Value, json};

use crate::fixtures::fixture;
use crate::support::{Database, Engine, Shop, assert_mentions, covers, on_every_engine};

on_every_engine!(
    a_sale_and_its_move_go_on,
    the_printed_script_does_the_same,
    a_migration_that_fails_loses_nothing,
    orders_are_copied_in_pages,
    release_0_1_can_change_no_order_or_stock,
    a_wrong_url_is_not_migrated,
);

/// The two keys whose hashes collide.
const TWINS: [(&str, i64); 2] = [("twin-4356822", 2), ("twin-5516945", 3)];

/// Buyers with several orders, before and after a limit of 8 was set, and a copy that is part of the way.
async fn shop_of_release_0_1(engine: Engine) -> Shop {
    let shop = Shop::on(engine).await;
    for (store, rows) in [(&shop.normal, "1-moving/normal.sql"), (&shop.hot, "1-moving/hot.sql")] {
        store.run_script(&fixture(&format!("1/{}/schema.sql", engine.dialect()))).await;
        store.run_script(&fixture(rows)).await;
    }
    shop
}

async fn assert_whole(shop: &Shop) {
    let api = shop.start().await;
    let answers: serde_json::Map<_, Value> = serde_json::from_str(&fixture("1-moving/answers.json")).unwrap();
    for (path, then) in &answers {
        let now = api.get(path).await.expect("200");
        assert!(covers(&now.json, then), "{path} was {then} and is {}", now.text());
    }
    shop.audit().await;
    shop.migrator(&["move", "busy", "--to", "hot"]).await.exits(0);

    let order = async |buyer: &str, key: &str, quantity: i64| {
        api.place("busy", key, json!({"buyer": buyer, "quantity": quantity})).await
    };
    for (key, quantity) in TWINS.into_iter().chain([("first", 1), ("limited", 1)]) {
        assert_eq!(order("guest", key, quantity).await.header("idempotent-replayed"), Some("true"), "{key}");
    }
    for (buyer, units_left) in [("guest", 1), ("Zoë", 5), ("once", 7)] {
        order(buyer, "more", units_left + 1).await.expect("limit_reached");
        order(buyer, "more", units_left).await.expect("201");
    }
    assert_eq!(api.counts("busy").await, [76, 14, 10]);
    shop.migrator(&["verify"]).await.exits(0);
    assert_eq!(shop.normal.number("SELECT count(*) FROM hotrow_standings").await, 0, "the purge takes them too");
}

async fn printed_upgrade(shop: &Shop) -> crate::support::Output {
    shop.hotrow(&["schema", "print", "--dialect", shop.normal.engine.dialect(), "--after", "1"]).await
}

async fn a_sale_and_its_move_go_on(engine: Engine) {
    let shop = shop_of_release_0_1(engine).await;
    // Instances that start together take turns.
    drop(tokio::join!(shop.start(), shop.start(), shop.start()));
    let colliding = "SELECT count(*) FROM hotrow_orders WHERE slot % 65536 = 1";
    assert_eq!(shop.normal.number(colliding).await, 1);
    assert_whole(&shop).await;
}

async fn the_printed_script_does_the_same(engine: Engine) {
    let shop = shop_of_release_0_1(engine).await;
    let printed = printed_upgrade(&shop).await;
    if engine == Engine::Sqlite {
        return assert_mentions(&printed.exits(2).stderr, &["hotrow schema apply"]);
    }
    let script = printed.exits(0).stdout;
    for store in [&shop.normal, &shop.hot] {
        store.run_script(&script).await;
        assert_eq!(schema_version(store).await, 2);
    }
    assert_whole(&shop).await;
}

async fn schema_version(store: &Database) -> i64 {
    store.number("SELECT max(version) FROM hotrow_schema").await
}

/// Without the identity, no slot can be computed.
async fn a_migration_that_fails_loses_nothing(engine: Engine) {
    let shop = shop_of_release_0_1(engine).await;
    shop.normal.run("CREATE TABLE aside AS SELECT * FROM hotrow_identity; DELETE FROM hotrow_identity").await;
    assert_mentions(&shop.refusal().await, &["could not migrate its schema to version 2"]);
    assert_eq!(schema_version(&shop.normal).await, 1);
    shop.normal.run("INSERT INTO hotrow_identity SELECT * FROM aside").await;
    assert_whole(&shop).await;
}

async fn orders_are_copied_in_pages(engine: Engine) {
    let shop = shop_of_release_0_1(engine).await;
    shop.normal
        .run(
            "CREATE TABLE digits (n INTEGER);
             INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
             INSERT INTO hotrow_orders (
                 item, id, buyer, slot_key, slot_number, idempotency_key, quantity, created_at, status, revision, updated_at
             )
             SELECT item, n, concat('b', n), '', 0, 'k', 1, 0, 'confirmed', 0, 0 FROM (
                 SELECT e.n AS item, a.n + 10 * b.n + 100 * c.n + 1000 * d.n AS n
                 FROM digits a, digits b, digits c, digits d, digits e WHERE e.n < 8 AND d.n < 7
             ) numbers",
        )
        .await;
    let count = "SELECT count(*) FROM hotrow_orders";
    let before = shop.normal.number(count).await;
    let log = shop.hotrow(&["schema", "apply"]).await.exits(0).stderr;
    assert_mentions(&log, &["orders_copied=50000", &format!("orders_copied={before}")]);
    assert_eq!(shop.normal.number(count).await, before);
}

/// Every such write of 0.1 is a call of one of these routines or, on SQLite, a script that ends with such an entry.
async fn release_0_1_can_change_no_order_or_stock(engine: Engine) {
    let write = match engine {
        Engine::Postgres => format!("SELECT hotrow_commit(1, {}'[]', '[]')", "'{}', ".repeat(30)),
        Engine::Mysql => "CALL hotrow_commit(1, '[]', '[]', '[]', '[]', '[]')".into(),
        Engine::Sqlite => "INSERT INTO hotrow_ledger SELECT 0, 0, 0, 0, 0, 0, '[]' WHERE false".into(),
    };
    let shop = shop_of_release_0_1(engine).await;
    let mut instance = shop.normal.session().await;
    instance.run(&write).await;
    shop.hotrow(&["schema", "apply"]).await.exits(0);
    assert!(instance.try_run(&write).await.is_err());
    // A call that began before the migration ended goes on, as far as its ledger entry.
    assert!(instance.try_run("INSERT INTO hotrow_ledger SELECT 0, 0, 0, 0, 0, 0, '[]'").await.is_err());
}

async fn a_wrong_url_is_not_migrated(engine: Engine) {
    let shop = shop_of_release_0_1(engine).await;
    shop.hot.run("UPDATE hotrow_identity SET deployment = 'production'").await;
    assert_mentions(&shop.refusal().await, &["belongs to deployment production"]);
    assert_eq!(schema_version(&shop.hot).await, 1);
}

mod on {
    /// On the other engines the migration is one transaction.
    mod mysql {
        use super::super::*;

        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn a_migration_can_be_killed_after_any_statement() {
            let shop = shop_of_release_0_1(Engine::Mysql).await;
            let script = printed_upgrade(&shop).await.exits(0).stdout;
            let statements: Vec<_> = script.split(" //\n").collect();
            let [_delimiter, statements @ .., _record, _end] = &statements[..] else { panic!("{script}") };
            assert!(statements.len() > 25);
            // Each run gets one statement further than the one before.
            for count in 1..=statements.len() {
                let mut session = shop.normal.session().await;
                for statement in &statements[..count] {
                    session.run(statement).await;
                }
            }
            assert_eq!(schema_version(&shop.normal).await, 1);
            assert_whole(&shop).await;
        }

        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn a_client_that_goes_on_after_errors_loses_nothing() {
            let shop = shop_of_release_0_1(Engine::Mysql).await;
            let count = "SELECT count(*) FROM hotrow_orders";
            let orders = shop.normal.number(count).await;
            shop.normal.run("DELETE FROM hotrow_identity").await;
            let mut session = shop.normal.session().await;
            for statement in printed_upgrade(&shop).await.exits(0).stdout.split(" //\n") {
                drop(session.try_run(statement).await);
            }
            assert_eq!(shop.normal.number(&format!("{count}_1")).await, orders);
            assert_eq!(schema_version(&shop.normal).await, 1);
        }
    }
}
