//! Sales that outlive a database server: a PostgreSQL primary, a Galera node.

use std::time::Duration;

use serde_json::json;

use crate::support::{
    BackgroundSale, Client, Database, Engine, Instance, Servers, Session, Shop, assert_mentions, eventually, tally,
};

fn address(url: &str) -> &str {
    url.split(['@', '/']).nth(3).unwrap()
}

/// The hot store's URL with the addresses of these servers.
fn through(shop: &Shop, servers: &[&str]) -> String {
    let addresses: Vec<_> = servers.iter().map(|url| address(url)).collect();
    shop.hot.url.replace(address(&shop.hot.url), &addresses.join(","))
}

async fn start(shop: &Shop, servers: &[&str]) -> Instance {
    shop.configure_urls(&shop.normal.url, &through(shop, servers), "timeout = '2s'\nconnect_timeout = '1s'");
    shop.start().await
}

async fn shop_at(engine: Engine, server: &str) -> Shop {
    Shop::over(Database::new(Engine::Sqlite).await, Database::at(engine, server).await)
}

async fn create(api: &Client, item: &str, stock: i64) {
    api.create(json!({"id": item, "stock": stock, "hold_seconds": 3600, "store": "hot"})).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_promoted_standby_has_every_acknowledged_order() {
    let mut servers = Servers::start("start_postgres && start_standby");
    let primary = servers.variable("POSTGRES_URL");
    let standby = servers.variable("STANDBY_URL");
    let shop = shop_at(Engine::Postgres, &primary).await;

    let unreplicated = shop.hot.url.replace("options=", "options=-csynchronous_commit%3Dlocal%20");
    shop.configure_urls(&shop.normal.url, &unreplicated, "");
    assert_mentions(&shop.refusal().await, &["synchronous_commit is local"]);

    let api = start(&shop, &[&primary, &standby]).await;
    let other = start(&shop, &[&standby, &primary]).await;
    create(&api, "a", 1_000_000).await;
    create(&api, "b", 1).await;
    let traffic = BackgroundSale::start("a", &[&api, &other]);
    traffic.await_sales().await;

    // The commit outwaits statement_timeout, which must not turn it into a success.
    servers.run("signal_server STOP 1");
    api.buy("b", "ann").await.expect("outcome_unknown");
    assert_eq!(shop.hot.number("SELECT count(*) FROM hotrow_orders WHERE buyer = 'ann'").await, 0);
    servers.run("signal_server CONT 1");
    traffic.await_sales().await;

    // First the primary hangs, as when its machine is lost, and still accepts connections. Then it dies.
    servers.run("signal_server STOP 0");
    Session::open(&standby).await.run("SELECT pg_promote()").await;
    for api in [&api, &other] {
        eventually("the instance finds the new primary", async || api.buy("b", "ann").await.status < 300).await;
    }
    servers.run("signal_server KILL 0");
    traffic.await_sales().await;
    traffic.finish(&api).await;
    assert_eq!(other.counts("b").await, [0, 1, 0]);
    shop.audit().await;
}

async fn status(node: &str, name: &str) -> i64 {
    let value = "SELECT IF(variable_value = 'ON', 1, CAST(variable_value AS SIGNED))";
    let sql = format!("{value} FROM information_schema.global_status WHERE variable_name = '{name}'");
    Session::open(&node.replace("/hotrow", "")).await.number(&sql).await
}

async fn isolate(node: &str, isolated: bool) {
    let sql = format!("SET GLOBAL wsrep_provider_options = 'gmcast.isolate={}'", u8::from(isolated));
    Session::open(&node.replace("/hotrow", "")).await.run(&sql).await;
    eventually("the node notices", async || status(node, "wsrep_ready").await == i64::from(!isolated)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_galera_cluster_sells_through_lag_conflicts_a_partition_and_a_dead_node() {
    let mut servers = Servers::start("start_galera");
    let urls = servers.variable("GALERA_URLS");
    let [one, two, three] = urls.split(' ').collect::<Vec<_>>()[..] else { panic!("{urls}") };
    let shop = shop_at(Engine::Mysql, one).await;
    let api = start(&shop, &[one, two, three]).await;
    let other = start(&shop, &[two, one, three]).await;

    // A node that lags must not refuse an order for want of a restock that it has yet to apply.
    create(&api, "restocked", 0).await;
    other.buy("restocked", "ann").await.expect("sold_out");
    let mut pause = Session::open(two).await;
    pause.run("FLUSH TABLES WITH READ LOCK").await;
    api.adjust("restocked", "more", json!({"delta": 1})).await.expect("201");
    let (answer, ()) = tokio::join!(other.buy("restocked", "ann"), async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        pause.run("UNLOCK TABLES").await;
    });
    answer.expect("201");

    // Row locks are a node's own, so only certification keeps two nodes from selling one unit.
    create(&api, "scarce", 50).await;
    let (here, there) = tokio::join!(api.crowd("scarce", "here", 60), other.crowd("scarce", "there", 60));
    assert_eq!(tally(here.iter().chain(&there)), "201: 50, sold_out: 70");

    create(&api, "a", 1_000_000).await;
    let traffic = BackgroundSale::start("a", &[&api, &other]);
    eventually("the nodes' writes collide", async || {
        traffic.await_sales().await;
        status(one, "wsrep_local_bf_aborts").await + status(two, "wsrep_local_bf_aborts").await > 10
    })
    .await;

    // A node outside the primary component is left, although it would serve dirty reads.
    isolate(two, true).await;
    eventually("the rest carry on", async || api.adjust("scarce", "more", json!({"delta": 1})).await.status < 300)
        .await;
    eventually("the instance leaves its node", async || {
        let answer = other.buy("scarce", "late").await;
        assert!(answer.status < 300 || answer.status == 503, "{}", answer.text());
        answer.status < 300
    })
    .await;
    isolate(two, false).await;
    traffic.await_sales().await;

    servers.run("signal_server KILL 0");
    eventually("the cluster shrinks", async || status(three, "wsrep_cluster_size").await == 2).await;
    traffic.await_sales().await;
    traffic.finish(&api).await;
    for survivor in [two, three] {
        shop.configure_urls(&shop.normal.url, &through(&shop, &[survivor]), "");
        shop.audit().await;
    }
}
