//! A connection that is lost around a commit.

use std::time::Duration;

use serde_json::json;

use crate::support::{Cut, Engine, Instance, LinkState, Proxy, Shop, eventually, on_engines};

on_engines!(postgres Postgres, mysql Mysql; [
    a_commit_lost_either_way_ends_as_one_order,
    a_request_in_doubt_is_never_refused,
    a_ghost_past_its_deadline_writes_nothing,
    a_client_that_leaves_does_not_cancel_its_commit,
]);

/// Appears in a commit's ledger entry, and in no read.
const COMMIT: &str = "confirmed";

async fn behind_a_proxy(engine: Engine, stock: i64) -> (Shop, Proxy, Instance) {
    let shop = Shop::on(engine).await;
    let proxy = Proxy::to(&shop.hot.url).await;
    shop.configure_urls(&shop.normal.url, &proxy.url, "");
    let api = shop.start().await;
    api.create(json!({"id": "a", "stock": stock, "store": "hot"})).await;
    (shop, proxy, api)
}

async fn a_commit_lost_either_way_ends_as_one_order(engine: Engine) {
    let (shop, proxy, api) = behind_a_proxy(engine, 3).await;
    for (n, cut) in
        [Cut::BeforeSending, Cut::Ghost(Duration::from_millis(100)), Cut::BeforeAnswering].into_iter().enumerate()
    {
        proxy.cut_at(COMMIT, cut);
        let order = api.buy("a", &format!("b{n}")).await.expect("201");
        assert!(proxy.has_sprung() && order.header("idempotent-replayed").is_none());
        tokio::time::sleep(Duration::from_millis(300)).await;
        assert_eq!(api.orders("a").await[n..], [order.json]);
    }
    assert_eq!(api.metric(r#"retries_total{cause="unknown"}"#).await, 3.0);
    shop.audit().await;
}

/// Sends an order whose commit is cut, and keeps its instance from the store until `meanwhile` is done.
async fn strand(proxy: &Proxy, api: &Instance, cut: Cut, meanwhile: impl Future<Output = ()>) -> String {
    // Slow enough that the link is silenced before the lane has read again.
    proxy.set(LinkState::Slow(Duration::from_millis(50)));
    proxy.cut_at(COMMIT, cut);
    let interfere = async {
        eventually("the commit is cut", async || proxy.has_sprung()).await;
        proxy.set(LinkState::Silent);
        meanwhile.await;
        proxy.set(LinkState::Up);
    };
    tokio::join!(api.buy("a", "ann"), interfere).0.outcome()
}

async fn a_request_in_doubt_is_never_refused(engine: Engine) {
    let (shop, proxy, api) = behind_a_proxy(engine, 1).await;
    shop.configure("");
    let rival = shop.start().await;
    let outcome = strand(&proxy, &api, Cut::BeforeSending, async { drop(rival.buy("a", "bob").await.expect("201")) });
    assert_eq!(outcome.await, "outcome_unknown");
    api.buy("a", "ann").await.expect("sold_out");
}

async fn a_ghost_past_its_deadline_writes_nothing(engine: Engine) {
    let (shop, proxy, api) = behind_a_proxy(engine, 5).await;
    let late = hotrow::store::COMMIT_WINDOW + Duration::from_millis(300);
    let outcome = strand(&proxy, &api, Cut::Ghost(late), async {
        api.signal("STOP").await;
        tokio::time::sleep(late + Duration::from_millis(700)).await;
        assert_eq!(shop.hot.number("SELECT count(*) FROM hotrow_orders").await, 0);
        api.signal("CONT").await;
    });
    assert!(matches!(&*outcome.await, "201" | "outcome_unknown"));
    api.buy("a", "ann").await.expect("201");
    assert_eq!(api.counts("a").await, [4, 0, 1]);
}

async fn a_client_that_leaves_does_not_cancel_its_commit(engine: Engine) {
    let (shop, _proxy, api) = behind_a_proxy(engine, 5).await;
    let lock = shop.hot.lock_items("a").await;
    tokio::select! {
        answer = api.buy("a", "ann") => panic!("answered while the row was locked: {answer:?}"),
        () = eventually("the commit is sent", async || api.statements("hot", "commit").await > 0.0) => drop(lock),
    }
    eventually("the order is stored", async || api.counts("a").await == [4, 0, 1]).await;
}
