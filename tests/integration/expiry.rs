//! No other item's holds, and no stall, decide when a hold comes back or who gets it.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Database, Engine, Instance, Shop, eventually, on_every_engine, tally};

on_every_engine!(
    a_quiet_items_hold_does_not_wait_for_the_backlogs_of_others,
    after_a_stall_confirms_on_any_instance_come_first,
);

/// Items with so many holds, which last ten minutes.
async fn shop_with_holds(engine: Engine, items: &[(&str, usize)]) -> (Shop, Instance) {
    let (shop, api) = Shop::open(engine).await;
    for (id, holds) in items {
        api.create(json!({"id": id, "stock": holds, "hold_seconds": 600})).await;
        api.fill(id, "b", *holds).await;
    }
    (shop, api)
}

/// All at one time, so they are found in the order in which they were placed.
async fn make_due(database: &Database, seconds_from_now: i64) {
    let due = jiff::Timestamp::now().as_microsecond() + seconds_from_now * 1_000_000;
    database.run(&format!("UPDATE hotrow_orders SET expires_at = {due}")).await;
}

async fn reserved(database: &Database) -> i64 {
    database.number("SELECT sum(reserved) FROM hotrow_items").await
}

async fn a_quiet_items_hold_does_not_wait_for_the_backlogs_of_others(engine: Engine) {
    let many: Vec<_> = (0..24).map(|n| format!("stormed{n}")).collect();
    let spread: Vec<_> = many.iter().map(|id| (id.as_str(), 500)).collect();
    // One item's holds that are long overdue, and many items' holds that fall due now.
    for (stormed, seconds_from_now) in [(&[("stormed", 12_000)][..], -100), (&spread, 1)] {
        let (shop, _api) = shop_with_holds(engine, &[stormed, &[("quiet", 1)]].concat()).await;
        let store = &shop.normal;
        make_due(store, seconds_from_now).await;
        eventually("all expire", async || reserved(store).await == 0).await;
        let quiet =
            format!("SELECT max(updated_at) FROM hotrow_orders WHERE item = {}", store.item_number("quiet").await);
        let expired_first =
            store.number(&format!("SELECT count(*) FROM hotrow_orders WHERE updated_at < ({quiet})")).await;
        assert!(expired_first < 9000, "it waited for {expired_first} holds of other items");
        shop.audit().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_moves_pace_does_not_hold_expiries_back() {
    let (shop, api) = shop_with_holds(Engine::Postgres, &[("a", 3000)]).await;
    let commits = api.statements("normal", "commit").await;
    let mut migrator = shop.normal.session().await;
    let heartbeat = "UPDATE hotrow_items SET pace = 50, lease_until = (SELECT now FROM hotrow_clock) + 1000000";
    migrator.run(heartbeat).await;
    make_due(&shop.normal, 0).await;
    eventually("all expire", async || {
        migrator.run(heartbeat).await;
        reserved(&shop.normal).await == 0
    })
    .await;
    let commits = api.statements("normal", "commit").await - commits;
    assert!(commits < 10.0, "{commits} commits, as if each could hold only the pace's share");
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
    let (shop, api) = shop_with_holds(Engine::Postgres, &[("copied", HOLDS as usize)]).await;
    drop(api);
    let store = &shop.normal;
    make_due(store, -100).await;
    store.run("UPDATE hotrow_items SET placement = 'incoming', peer = 'hot'").await;
    let api = shop.start().await;
    eventually("many sweeps", async || api.statements("normal", "due_holds").await >= 40.0).await;
    drop(api);
    // A backend hands in its statistics when it ends, at the latest.
    let others = format!("SELECT count(*) - 1 FROM pg_stat_activity WHERE application_name = '{}'", store.name);
    eventually("its backends end", async || store.number(&others).await == 0).await;
    let read = "SELECT idx_tup_read FROM pg_stat_user_indexes WHERE indexrelid = 'hotrow_orders_due'::regclass";
    let read = store.number(read).await;
    assert!((HOLDS..4 * HOLDS).contains(&read), "{read} entries of the index were read");

    let api = shop.start().await;
    eventually("the sweeps have passed them", async || api.statements("normal", "due_holds").await >= 10.0).await;
    store.run("UPDATE hotrow_items SET placement = 'active', peer = NULL").await;
    eventually("they expire", async || reserved(store).await == 0).await;
}
