//! No other item's holds, and no stall, decide when a hold comes back or who gets it.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Database, Engine, Shop, eventually, on_every_engine, tally};

on_every_engine!(a_quiet_items_hold_does_not_wait_for_a_backlog, after_a_stall_confirms_on_any_instance_come_first);

/// Items with so many holds, which fell due that many seconds ago while no instance was running.
async fn shop_with_overdue_holds(engine: Engine, items: &[(&str, usize, i64)]) -> Shop {
    let (shop, api) = Shop::open(engine).await;
    for (id, holds, _) in items {
        api.create(json!({"id": id, "stock": holds, "hold_seconds": 600})).await;
        api.fill(id, "b", *holds).await;
    }
    drop(api);
    for (id, _, seconds) in items {
        let number = shop.normal.item_number(id).await;
        let due = jiff::Timestamp::now().as_microsecond() - seconds * 1_000_000;
        shop.normal.run(&format!("UPDATE hotrow_orders SET expires_at = {due} WHERE item = {number}")).await;
    }
    shop
}

async fn reserved(database: &Database, id: &str) -> i64 {
    database.number(&format!("SELECT reserved FROM hotrow_items WHERE id = '{id}'")).await
}

async fn a_quiet_items_hold_does_not_wait_for_a_backlog(engine: Engine) {
    let shop = shop_with_overdue_holds(engine, &[("stormed", 15_000, 100), ("quiet", 1, 50)]).await;
    let _api = shop.start().await;
    let store = &shop.normal;
    eventually("all expire", async || reserved(store, "stormed").await + reserved(store, "quiet").await == 0).await;
    let quiet = store.item_number("quiet").await;
    let expired_first = format!(
        "SELECT count(*) FROM hotrow_orders WHERE updated_at < (SELECT max(updated_at) FROM hotrow_orders WHERE item = {quiet})"
    );
    let expired_first = store.number(&expired_first).await;
    assert!(expired_first < 10_000, "it waited for {expired_first} holds of another item");
    shop.audit().await;
}

async fn after_a_stall_confirms_on_any_instance_come_first(engine: Engine) {
    let shop = Shop::on(engine).await;
    shop.configure("[queue]\nrequest_timeout = '60s'");
    let paying = shop.start().await;
    let _sweeping = [shop.start().await, shop.start().await];
    paying.create(json!({"id": "a", "stock": 41, "hold_seconds": 3, "store": "hot"})).await;
    let ids = paying.fill("a", "b", 41).await;
    let lock = shop.hot.lock_items("a").await;
    let release = async {
        tokio::time::sleep(Duration::from_secs(4)).await;
        drop(lock);
    };
    let (confirms, ()) = tokio::join!(join_all(ids[1..].iter().map(|id| paying.change("a", id, "confirm"))), release);
    assert_eq!(tally(&confirms), "200: 40");
    eventually("the unpaid hold still expires", async || paying.counts("a").await == [1, 0, 40]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_abandoned_copys_holds_are_passed_once_and_expire_if_it_becomes_the_owner() {
    const HOLDS: i64 = 3000;
    let shop = shop_with_overdue_holds(Engine::Postgres, &[("copied", HOLDS as usize, 100)]).await;
    let store = &shop.normal;
    store.run("UPDATE hotrow_items SET placement = 'incoming', peer = 'hot'").await;
    let api = shop.start().await;
    eventually("many sweeps", async || api.statements("normal", "due_holds").await >= 40.0).await;
    drop(api);
    // A backend hands in its statistics when it ends, at the latest.
    let others = format!("SELECT count(*) - 1 FROM pg_stat_activity WHERE application_name = '{}'", store.name);
    eventually("its backends end", async || store.number(&others).await == 0).await;
    let read = "SELECT idx_tup_read FROM pg_stat_user_indexes WHERE indexrelid = 'hotrow_orders_due'::regclass";
    let read = store.number(read).await;
    assert!((HOLDS..3 * HOLDS).contains(&read), "{read} entries of the index were read");

    let api = shop.start().await;
    eventually("the sweeps have passed them", async || api.statements("normal", "due_holds").await >= 10.0).await;
    store.run("UPDATE hotrow_items SET placement = 'active', peer = NULL").await;
    eventually("they expire", async || reserved(store, "copied").await == 0).await;
}
