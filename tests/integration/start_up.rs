//! What is checked before a store is used: identity, durability and schema.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Database, Engine, Output, Shop, assert_mentions, on_every_engine};

on_every_engine!(
    instances_that_start_together_migrate_safely,
    a_store_must_be_the_one_that_its_name_says,
    a_dba_can_apply_the_schema_by_hand,
    a_newer_schema_is_refused,
);

async fn instances_that_start_together_migrate_safely(engine: Engine) {
    let shop = Shop::on(engine).await;
    let apis = join_all((0..4).map(|_| shop.start())).await;
    let created =
        join_all(apis.iter().map(|api| api.post("/v1/items", json!({"id": "a", "stock": 3, "store": "hot"})))).await;
    assert_eq!(crate::support::tally(&created), "201: 1, item_exists: 3");
}

async fn a_store_must_be_the_one_that_its_name_says(engine: Engine) {
    let shop = Shop::on(engine).await;
    let foreign = Shop::on(engine).await;
    shop.hotrow(&["schema", "apply"]).await.exits(0);
    foreign.hotrow(&["schema", "apply"]).await.exits(0);
    let empty = Database::new(engine).await;
    let cases: [(&Database, &Database, &str); 4] = [
        (&shop.normal, &empty, "store `hot`: it has been in use, but its url leads to an empty database"),
        (&shop.normal, &shop.normal, "store `hot`: its url leads to the database of the store `normal`"),
        (&shop.hot, &shop.normal, "swapped"),
        (&shop.normal, &foreign.hot, "store `hot`: its database belongs to deployment"),
    ];
    for (normal, hot, message) in cases {
        shop.configure_urls(&normal.url, &hot.url, "");
        assert_mentions(&shop.refusal().await, &[message]);
    }
}

async fn a_dba_can_apply_the_schema_by_hand(engine: Engine) {
    let shop = Shop::on(engine).await;
    let config = std::fs::read_to_string(shop.config_path()).unwrap();
    std::fs::write(shop.config_path(), format!("migrate = false\n{config}")).unwrap();
    assert_mentions(&shop.refusal().await, &["hotrow schema apply"]);
    for (name, database) in [("normal", &shop.normal), ("hot", &shop.hot)] {
        let script = shop.hotrow(&["schema", "print", "--store", name]).await.exits(0).stdout;
        database.run_script(&script).await;
    }
    let api = shop.start().await;
    api.create(json!({"id": "a", "stock": 1, "store": "hot"})).await;
    api.buy("a", "ann").await.expect("201");

    let mixed_up = Shop::on(engine).await;
    mixed_up.normal.run_script(&shop.hotrow(&["schema", "print", "--store", "hot"]).await.stdout).await;
    assert_mentions(&mixed_up.refusal().await, &["store `normal`", "lacks the indexes"]);
}

async fn a_newer_schema_is_refused(engine: Engine) {
    let shop = Shop::on(engine).await;
    shop.hotrow(&["schema", "apply"]).await.exits(0);
    shop.hot.run("INSERT INTO hotrow_schema VALUES (99)").await;
    assert_mentions(&shop.refusal().await, &["store `hot`", "version 99", "upgrade hotrow"]);
}

#[tokio::test]
async fn a_server_that_can_lose_commits_is_refused_unless_relaxed() {
    let shop = Shop::on(Engine::Postgres).await;
    let careless = shop.hot.url.replace("options=", "options=-csynchronous_commit%3Doff%20");
    shop.configure_urls(&shop.normal.url, &careless, "");
    assert_mentions(&shop.refusal().await, &["store `hot`", "synchronous_commit is off", "durability = \"relaxed\""]);
    shop.configure_urls(&shop.normal.url, &careless, "durability = 'relaxed'");
    assert_mentions(&shop.start().await.log(), &["a crash can lose orders"]);
}

#[tokio::test]
async fn a_store_that_cannot_be_reached_is_named_and_its_password_is_not() {
    let shop = Shop::on(Engine::Sqlite).await;
    for engine in [Engine::Postgres, Engine::Mysql] {
        let url = engine.server_url().replace('@', "-nobody:hunter2@");
        for (url, more, cause) in [
            (&url, "", "refused"),
            (&url.replace(":hunter2", ":?hunter2"), "", "store `hot`"),
            (&format!("{url}?bogus=1"), "", "bogus"),
            (&url, "tls = 'verify'", "ca_file"),
        ] {
            shop.configure_urls(&shop.normal.url, url, more);
            let message = shop.refusal().await;
            assert_mentions(&message, &["store `hot`", cause]);
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}

#[tokio::test]
async fn there_is_no_mode_without_keys() {
    let shop = Shop::on(Engine::Sqlite).await;
    let serve = || shop.command(env!("CARGO_BIN_EXE_hotrow"));
    assert_mentions(
        &Output::of(serve().arg("serve").env_remove("HOTROW_API_KEY")).await.exits(2).stderr,
        &["HOTROW_API_KEY"],
    );
    assert_mentions(
        &Output::of(serve().arg("serve").env("HOTROW_ADMIN_KEY", "")).await.exits(2).stderr,
        &["at least 16"],
    );
}
