//! The whole product with only the rights in `sql/*/roles.sql` and `grants.sql`, also behind PgBouncer.

use serde_json::json;

use crate::support::{
    BackgroundSale, Database, Engine, Servers, Session, Shop, assert_mentions, eventually, on_engines,
};

on_engines!(postgres Postgres, mysql Mysql; [the_shipped_grants_suffice]);

const ROLES: [&str; 3] = ["owner", "service", "migrator"];

async fn the_shipped_grants_suffice(engine: Engine) {
    let shop = Shop::on(engine).await;
    run_with_least_rights(&shop, &engine.server_url()).await;

    shop.normal.run(&script(&shop.normal, "reporter")).await;
    if engine == Engine::Mysql {
        shop.normal
            .run(&format!("ALTER USER {}_reporter IDENTIFIED BY 'secret' ACCOUNT UNLOCK", shop.normal.name))
            .await;
    }
    let mut analyst = Session::open(&url(&shop.normal, &engine.server_url(), "reporter")).await;
    assert_eq!(
        analyst.number("SELECT count(*) FROM hotrow_report_orders WHERE buyer = 'regular' AND refunded = 0").await,
        3
    );
    assert_eq!(analyst.number("SELECT count(*) FROM hotrow_report_items").await, 1);
    for sql in ["SELECT * FROM hotrow_orders", "SELECT * FROM hotrow_identity"] {
        assert_mentions(&analyst.try_run(sql).await.expect_err(sql), &["denied"]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn everything_works_behind_pgbouncer_in_transaction_mode() {
    let shop = Shop::on(Engine::Postgres).await;
    let users = [&shop.normal, &shop.hot].map(|store| ROLES.map(|role| format!("{}_{role}", store.name)).join(" "));
    let mut servers = Servers::start(&format!("start_pgbouncer {}", users.join(" ")));
    let pooler = servers.variable("PGBOUNCER_URL");
    run_with_least_rights(&shop, &pooler).await;
    let limit = "SELECT setting FROM pg_settings WHERE name = 'statement_timeout'";
    assert_eq!(Session::open(&url(&shop.hot, &pooler, "service")).await.number(limit).await, 4000);
}

/// A shipped script, with this store's names for the schema and the roles.
fn script(store: &Database, name: &str) -> String {
    let dialect = store.engine.dialect();
    let text = std::fs::read_to_string(format!("{}/sql/{dialect}/{name}.sql", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let endings = ["_owner", "_service", "_migrator", "_reporter", " ", ";", "."];
    endings.iter().fold(text, |text, end| text.replace(&format!("hotrow{end}"), &format!("{}{end}", store.name)))
}

fn url(store: &Database, server: &str, role: &str) -> String {
    let name = &store.name;
    match store.engine {
        Engine::Postgres => server.replace("postgres@", &format!("{name}_{role}@")),
        _ => store.url.replace("root@", &format!("{name}_{role}:secret@")),
    }
}

async fn run_with_least_rights(shop: &Shop, server: &str) {
    let stores = [&shop.normal, &shop.hot];
    let act_as = |role| shop.configure_urls(&url(&shop.normal, server, role), &url(&shop.hot, server, role), "");
    for store in stores {
        store.run(&format!("DROP SCHEMA {}; {}", store.name, script(store, "roles"))).await;
        for role in ROLES.iter().filter(|_| store.engine == Engine::Mysql) {
            store.run(&format!("ALTER USER {}_{role} IDENTIFIED BY 'secret' ACCOUNT UNLOCK", store.name)).await;
        }
    }
    act_as("owner");
    shop.hotrow(&["schema", "apply"]).await.exits(0);
    for store in stores {
        store.run(&script(store, "grants")).await;
    }

    act_as("service");
    let api = shop.start().await;
    let other = shop.start().await;
    for title in ["Old", "New"] {
        let sheet = format!("id,stock,hold_seconds,title,store\na,1000000,3600,{title},normal\nb,1,1,{title},hot\n");
        std::fs::write(shop.folder.path().join("items.csv"), sheet).unwrap();
        shop.hotrow(&["items", "import", "items.csv"]).await.exits(0);
    }
    shop.hotrow(&["orders", "export"]).await.exits(0);
    assert_mentions(&shop.hotrow(&["items", "export"]).await.exits(0).stdout, &["New"]);
    api.buy("b", "forgetful").await.expect("201");
    for key in ["first", "second", "third"] {
        api.place("a", key, json!({"buyer": "regular"})).await.expect("201");
    }
    api.create(json!({"id": "shoe", "variants": [{"id": "41", "stock": 5}], "store": "hot"})).await;
    api.post("/v1/items/shoe/variants", json!({"id": "42", "stock": 5})).await.expect("201");
    let order =
        api.place("shoe", "k", json!({"buyer": "ann", "variant": "42", "quantity": 2, "reference": "r"})).await.id();
    api.refund("shoe", &order, "r", json!({"quantity": 1, "restock": false})).await.expect("200");
    let traffic = BackgroundSale::start("a", &[&api, &other]);
    traffic.await_sales().await;

    act_as("migrator");
    for command in [
        "move a --to hot",
        "move a --to normal",
        "move shoe --to normal",
        "pin shoe",
        "pin a",
        "status",
        "unpin a",
        "verify",
    ] {
        shop.migrator(&command.split(' ').collect::<Vec<_>>()).await.exits(0);
        traffic.await_sales().await;
    }
    assert_eq!(traffic.finish(&api).await, [""; 0]);
    eventually("the hold expires", async || api.counts("b").await == [1, 0, 0]).await;
    api.patch("b", json!({"price": 5})).await.expect("200");
    assert_eq!(api.get("/v1/orders?reference=r").await["data"][0]["item"], "shoe");
    api.erase("ann").await.expect("204");
    api.delete("shoe").await.expect("204");
    act_as("service");
    shop.audit().await;
    assert!(!api.log().contains("denied"), "{}", api.log());

    let mut service = Session::open(&url(&shop.normal, server, "service")).await;
    for sql in [
        "DELETE FROM hotrow_items",
        "DELETE FROM hotrow_variants",
        "DELETE FROM hotrow_orders",
        "TRUNCATE hotrow_orders",
        "UPDATE hotrow_orders SET quantity = 2",
        "DELETE FROM hotrow_ledger",
        "UPDATE hotrow_ledger SET sold = 0",
    ] {
        assert_mentions(&service.try_run(sql).await.expect_err(sql), &["denied"]);
    }
    let number = shop.normal.item_number("a").await;
    let verb = if shop.normal.engine == Engine::Mysql { "CALL" } else { "SELECT" };
    for routine in [format!("purge({number}, 2, 0, {}, 0, 1000)", i64::MAX), format!("remove_item({number}, 1)")] {
        let refusal = service.try_run(&format!("{verb} hotrow_{routine}")).await.expect_err("the item is on sale");
        assert_mentions(&refusal, &["HR001"]);
    }
}
