//! The way to a database, and the servers that hotrow will not use: TLS, durability, replicas.

use serde_json::json;

use crate::support::{BackgroundSale, Database, Engine, Servers, Session, Shop, assert_mentions, on_engines};

on_engines!(postgres Postgres, mysql Mysql; [tls_is_verified]);

async fn tls_is_verified(engine: Engine) {
    let mut servers = Servers::start("make_certificates");
    let folder = servers.variable("CERTIFICATES");
    let certificate = format!("{folder}/server.pem");
    let key = format!("{folder}/server.key");
    let (start, variable, encrypted) = match engine {
        Engine::Postgres => (
            format!("start_postgres --ssl=on --ssl_cert_file={certificate} --ssl_key_file={key}"),
            "POSTGRES_URL",
            "SELECT count(*) FROM pg_stat_ssl WHERE ssl",
        ),
        _ => (
            format!("start_mysql_dialect --ssl-cert={certificate} --ssl-key={key} --performance-schema=ON"),
            "DIALECT_URL",
            "SELECT count(*) FROM performance_schema.threads WHERE connection_type = 'SSL/TLS'",
        ),
    };
    servers.run(&start);
    let hot = Database::at(engine, &servers.variable(variable)).await;
    let shop = Shop::over(Database::new(Engine::Sqlite).await, hot);
    let by_address = &shop.hot.url;
    let by_name = &shop.hot.url.replace("127.0.0.1", "localhost");
    let trusting = |authority| format!("ca_file = '{folder}/{authority}.pem'");

    let wrong = [
        (by_name, trusting("other-ca"), "UnknownIssuer"),
        (by_name, "tls = 'verify'".into(), "UnknownIssuer"),
        (by_address, trusting("ca"), "not valid for name"),
    ];
    for (url, settings, cause) in wrong {
        shop.configure_urls(&shop.normal.url, url, &settings);
        assert_mentions(&shop.refusal().await, &["store `hot`", cause, "ca_file"]);
    }

    shop.configure_urls(&shop.normal.url, by_name, &trusting("ca"));
    let api = shop.start().await;
    api.create(json!({"id": "a", "stock": 1_000_000, "hold_seconds": 3600, "store": "hot"})).await;
    let traffic = BackgroundSale::start("a", &[&api]);
    traffic.await_sales().await;
    api.fill("a", "bulk", 2000).await;
    assert!(shop.hot.number(encrypted).await > 0);
    assert_eq!(traffic.finish(&api).await, [""; 0]);
    shop.audit().await;
}

mod unfit {
    use super::*;

    on_engines!(mysql Mysql; [a_careless_or_read_only_server_is_passed_over]);

    async fn a_careless_or_read_only_server_is_passed_over(engine: Engine) {
        let options = "--skip-log-bin --sync-binlog=0 --innodb-flush-log-at-trx-commit=2";
        let mut servers = Servers::start(&format!("start_mysql_dialect {options}"));
        let unfit = servers.variable("DIALECT_URL");
        let shop = Shop::across(Engine::Sqlite, engine).await;
        let mut session = Session::open(&unfit).await;
        session.run(&format!("CREATE SCHEMA {}", shop.hot.name)).await;
        let unfit = unfit.strip_suffix("/hotrow").unwrap();
        let alone = format!("{unfit}/{}", shop.hot.name);

        shop.configure_urls(&shop.normal.url, &alone, "");
        let faults = ["log_bin is OFF", "sync_binlog is 0", "innodb_flush_log_at_trx_commit is 2"];
        assert_mentions(&shop.refusal().await, &faults);

        session.run("SET GLOBAL read_only = ON").await;
        shop.configure_urls(&shop.normal.url, &alone, "durability = 'relaxed'");
        assert_mentions(&shop.refusal().await, &["read-only"]);
        session.run("SET GLOBAL read_only = OFF").await;

        // A primary that is demoted under a running instance is not read from either.
        let api = shop.start().await;
        api.create(json!({"id": "gone", "stock": 0, "store": "hot"})).await;
        api.buy("gone", "ann").await.expect("sold_out");
        session.run("SET GLOBAL read_only = ON").await;
        crate::support::eventually("it stops refusing", async || {
            api.buy("gone", "ann").await.outcome() == "unavailable"
        })
        .await;
        session.run("SET GLOBAL read_only = OFF").await;
        drop(api);
        shop.normal.run("DELETE FROM hotrow_known_stores").await;

        shop.configure_urls(&shop.normal.url, &shop.hot.url.replace("mysql://root@", &format!("{unfit},")), "");
        shop.start().await.create(json!({"id": "a", "stock": 1, "store": "hot"})).await;
        assert_eq!(shop.hot.number("SELECT count(*) FROM hotrow_items").await, 1);
    }
}
