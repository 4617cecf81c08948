//! `hotspot-migrator` as a DBA runs it.

use std::process::Stdio;
use std::sync::Arc;

use hotrow::domain::moves::Goal;
use hotrow::metrics::Metrics;
use hotrow::migrator::Mover;
use serde_json::{Value, json};
use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use crate::support::{
    BackgroundSale, Database, Engine, Output, Shop, assert_mentions, eventually, from_now, item_path, on_every_engine,
    signal,
};

on_every_engine!(
    everything_about_an_item_carries_on_there_and_back,
    a_copy_that_differs_is_never_handed_the_item,
    adjustments_are_copied_and_compared_by_the_page,
);

fn spawn(shop: &Shop, arguments: &[&str]) -> Child {
    let mut command = shop.command(env!("CARGO_BIN_EXE_hotspot-migrator"));
    command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

async fn json(shop: &Shop, arguments: &[&str]) -> Value {
    serde_json::from_str(&shop.migrator(&[arguments, &["--json"]].concat()).await.stdout).unwrap()
}

async fn everything_about_an_item_carries_on_there_and_back(engine: Engine) {
    let shop = Shop::across(Engine::Postgres, engine).await;
    let api = shop.start().await;
    let other = shop.start().await;
    let item = "it's 🔥";
    api.create(json!({"id": item, "stock": 1_000_000, "per_buyer_limit": 1, "hold_seconds": 3600, "title": "Old"}))
        .await;
    let ids = api.fill(item, "early", 4500).await;
    api.post(&format!("{}/orders/{}/confirm", item_path(item), ids[0]), json!({"reference": "paid"}))
        .await
        .expect("200");
    api.adjust(item, "restock", json!({"set": 2_000_000, "expected": 995_500, "reason": "more"})).await.expect("201");
    let events = item_path(item) + "/events";
    let orders = api.orders(item).await;
    let feed = api.pages(&events, 1000).await;

    let plan = json(&shop, &["move", item, "--to", "hot", "--dry-run"]).await;
    assert_eq!([&plan["orders"], &plan["adjustments"], &plan["instances"]], [4500, 1, 2]);
    assert_eq!(
        shop.normal.number("SELECT epoch FROM hotrow_items").await
            + shop.hot.number("SELECT count(*) FROM hotrow_items").await,
        0
    );

    let traffic = BackgroundSale::start(item, &[&api, &other]);
    for (round, (to, left)) in [("hot", &shop.normal), ("normal", &shop.hot)].into_iter().enumerate() {
        api.patch(item, json!({"title": to, "price": round})).await.expect("200");
        let moved = json(&shop, &["move", item, "--to", to]).await;
        assert!(moved["orders"].as_u64() >= Some(4500) && moved["pause_ms"].as_f64() > Some(0.0), "{moved}");
        let now = other.get(&item_path(item)).await;
        assert_eq!((&now["store"], &now["title"], &now["price"]), (&json!(to), &json!(to), &json!(round)));
        assert_eq!(other.orders(item).await[..4500], orders);
        assert_eq!(other.pages(&events, 1000).await[..feed.len()], feed);
        assert_eq!(other.buy(item, "early7").await.id(), ids[7]);
        other.place(item, "again", json!({"buyer": "early7"})).await.expect("limit_reached");
        let replay =
            other.adjust(item, "restock", json!({"set": 2_000_000, "expected": 995_500, "reason": "more"})).await;
        assert_eq!(replay.header("idempotent-replayed"), Some("true"));
        assert_eq!(left.number("SELECT count(*) FROM hotrow_orders").await, 0);
        shop.migrator(&["verify"]).await.exits(0);
        traffic.await_sales().await;
    }
    assert_eq!(traffic.finish(&api).await, [""; 0]);

    api.patch(item, json!({"hold_seconds": 3})).await.expect("200");
    api.buy(item, "forgetful").await.expect("201");
    shop.migrator(&["move", item, "--to", "hot"]).await.exits(0);
    eventually("a hold expires in its new store", async || api.buy(item, "forgetful").await["code"] == "order_expired")
        .await;
    shop.audit().await;
}

async fn adjustments_are_copied_and_compared_by_the_page(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 0})).await;
    for number in 0..50 {
        api.adjust("a", &format!("it's {number}"), json!({"delta": 1})).await.expect("201");
    }
    let metrics = Arc::<Metrics>::default();
    let stores = shop.stores_counting_in(&metrics).await;
    let mut mover = Mover::new(stores.clone(), "a".parse().unwrap(), Goal::MoveTo("hot".parse().unwrap()), None);
    mover.run(&CancellationToken::new(), |_| ()).await.unwrap();

    assert_eq!(shop.hot.number("SELECT count(*) FROM hotrow_adjustments").await, 50);
    for store in stores.all() {
        assert_eq!(metrics.statements(store.name(), "adjustments_by_key").get(), 1);
    }
}

/// A move that is slow enough to be caught half way. Returns once part of the copy is there.
async fn start_slow_move(shop: &Shop, item: &str) -> Child {
    let copied = async || shop.hot.number("SELECT count(*) FROM hotrow_orders").await;
    let before = copied().await;
    let child = spawn(shop, &["move", "--to=hot", "--rate-limit=1000", "--", item]);
    eventually("the copy grows", async || copied().await > before).await;
    child
}

async fn a_copy_that_differs_is_never_handed_the_item(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    api.create(json!({"id": "a", "stock": 9000})).await;
    api.fill("a", "b", 5000).await;
    let damages = [
        (&shop.hot, "UPDATE hotrow_orders SET buyer = 'else' WHERE buyer = 'b7'"),
        (&shop.hot, "DELETE FROM hotrow_orders WHERE buyer = 'b7'"),
        (&shop.normal, "UPDATE hotrow_items SET available = 1"),
    ];
    for (database, damage) in damages {
        start_slow_move(&shop, "a").await.kill().await.unwrap();
        database.run(damage).await;
        assert_mentions(&shop.migrator(&["move", "a", "--to", "hot"]).await.exits(1).stderr, &["the copy differs"]);
        assert_eq!(shop.normal.number("SELECT count(*) FROM hotrow_items WHERE placement = 'active'").await, 1);
        assert_mentions(&shop.migrator(&["abort", "a"]).await.exits(0).stdout, &["Revoked"]);
        assert_eq!(shop.hot.number("SELECT count(*) FROM hotrow_orders").await, 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn ctrl_c_and_kill_leave_the_item_selling_and_status_tells_how_to_go_on() {
    let (shop, api) = Shop::open(Engine::Postgres).await;
    let item = "-it's $(touch pwned)";
    api.create(json!({"id": item, "stock": 1_000_000, "hold_seconds": 3600})).await;
    api.fill(item, "b", 12_000).await;
    let traffic = BackgroundSale::start(item, &[&api]);

    let mut interrupted = start_slow_move(&shop, item).await;
    assert_eq!(json(&shop, &["status"]).await["moves"][0]["stage"], "copying");
    assert_mentions(
        &shop.migrator(&["move", "--to=normal", "--", item]).await.exits(1).stderr,
        &["being moved to `hot`"],
    );
    signal(&interrupted, "INT").await;
    assert_eq!(interrupted.wait().await.unwrap().code(), Some(130));
    traffic.await_sales().await;
    start_slow_move(&shop, item).await.kill().await.unwrap();
    traffic.await_sales().await;

    eventually("the move shows as stuck", async || shop.migrator(&["status"]).await.code == Some(1)).await;
    let mend = json(&shop, &["status"]).await["moves"][0]["mend"].as_str().unwrap().to_owned();
    let script = mend.replacen("hotspot-migrator", "\"$0\" --json", 1);
    let resumed =
        Output::of(shop.command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_hotspot-migrator")])).await.exits(0);
    let copied = serde_json::from_str::<Value>(&resumed.stdout).unwrap()["orders"].as_i64().unwrap();
    assert_eq!(traffic.finish(&api).await, [""; 0]);
    let written = shop.hot.number("SELECT sum(revision + 1) FROM hotrow_orders").await;
    assert!(copied <= written - 4000, "it copied {copied} rows for {written} writes, so it started over");
    assert_eq!(json(&shop, &["status"]).await["placements"], json!([{"item": item, "store": "hot", "pinned": false}]));
}

#[tokio::test]
async fn a_move_is_refused_before_its_first_write() {
    let (shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(json!({"id": "a", "stock": 1})).await;
    let third = Database::new(Engine::Sqlite).await;
    shop.configure(&format!("[stores.third]\nurl = '{}'", third.url));
    assert_mentions(&shop.migrator(&["move", "a", "--to", "third"]).await.exits(2).stderr, &["hotrow schema apply"]);
    shop.hotrow(&["schema", "apply"]).await.exits(0);
    let cases = [
        (["move", "a", "a", "--to", "third"], format!("the instance at {} does not know", api.address)),
        (["move", "a", "a", "--to", "fourth"], "there are normal, hot, third".into()),
        (["move", "a", "typo", "--to", "hot"], "typo: there is no such item".into()),
    ];
    for (arguments, message) in cases {
        assert_mentions(&shop.migrator(&arguments).await.exits(1).stderr, &[&message]);
    }
    assert_eq!(shop.normal.number("SELECT epoch FROM hotrow_items").await, 0);
    assert_mentions(&shop.migrator(&["completions", "bash"]).await.exits(0).stdout, &["--rate-limit"]);
}

#[tokio::test]
async fn verify_names_what_differs_after_restores_from_different_moments() {
    let shop = Shop::on(Engine::Sqlite).await;
    let backup = async |moment: &str| {
        for (name, database) in [("normal", &shop.normal), ("hot", &shop.hot)] {
            database.run(&format!("VACUUM INTO '{}/{name}-{moment}'", shop.folder.path().display())).await;
        }
    };
    let api = shop.start().await;
    api.create(json!({"id": "a", "stock": 99})).await;
    api.fill("a", "first", 5).await;
    backup("before").await;
    shop.migrator(&["move", "a", "--to", "hot"]).await.exits(0);
    let later = api.fill("a", "second", 3).await;
    backup("between").await;
    shop.migrator(&["move", "a", "--to", "normal"]).await.exits(0);
    backup("after").await;
    drop(api);

    let cases: [(_, _, &[&str]); 4] = [
        (
            "before",
            "between",
            &["both `normal` and `hot` own it", "in `hot` that `normal` lacks or has older: 3", &later[0]],
        ),
        ("between", "before", &["no store owns it", "`normal` is moved at epoch 1", "later backup"]),
        ("before", "after", &["`hot` knows of a later move or write than its owner `normal`"]),
        ("after", "before", &[]),
    ];
    for (normal, hot, findings) in cases {
        shop.configure_urls(&format!("sqlite://normal-{normal}"), &format!("sqlite://hot-{hot}"), "");
        assert_mentions(&shop.migrator(&["verify", "a"]).await.exits(!findings.is_empty() as i32).stdout, findings);
        // An instance sells nothing on rows that contradict each other.
        shop.start().await.buy("a", "late").await.expect(if findings.is_empty() { "201" } else { "data_damaged" });
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_watchers_promote_and_demote_what_top_shows() {
    let (shop, api) = Shop::open(Engine::Postgres).await;
    let other = shop.start().await;
    for (id, stock) in [("busy", 1_000_000), ("pinned", 1_000_000), ("gone", 0), ("quiet", 1)] {
        api.create(json!({"id": id, "stock": stock, "hold_seconds": 3600})).await;
    }
    api.create(json!({"id": "soon", "stock": 1, "starts_at": from_now(300)})).await;
    shop.migrator(&["pin", "pinned"]).await.exits(0);
    let traffic = ["busy", "pinned"].map(|item| BackgroundSale::start(item, &[&api, &other]));
    let store = async |item: &str| api.get(&format!("/v1/items/{item}")).await["store"].as_str().unwrap().to_owned();

    eventually("top counts refusals, on both instances", async || {
        tokio::join!(api.crowd("gone", "b", 20), other.crowd("gone", "b", 20), api.crowd("unknown", "b", 20));
        let top = json(&shop, &["top"]).await;
        let mut items: Vec<_> =
            top["items"].as_array().unwrap().iter().map(|heat| heat["item"].as_str().unwrap()).collect();
        items.sort_unstable();
        top["instances"] == 2 && items == ["busy", "gone", "pinned"]
    })
    .await;

    let watch = ["watch", "--json", "--promote-above=4", "--promote-after=1s", "--demote-below=1", "--demote-after=2s"];
    let mut dry = spawn(&shop, &[&watch[..], &["--dry-run"]].concat());
    let mut lines = tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(dry.stdout.take().unwrap()));
    assert_mentions(&lines.next_line().await.unwrap().unwrap(), &["soon", "about to start"]);
    dry.kill().await.unwrap();
    assert_eq!(shop.normal.number("SELECT max(epoch) FROM hotrow_items").await, 0);

    let watchers = [spawn(&shop, &watch), spawn(&shop, &watch)];
    eventually("promotion", async || store("busy").await == "hot" && store("soon").await == "hot").await;
    for traffic in traffic {
        assert_eq!(traffic.finish(&api).await, [""; 0]);
    }
    eventually("demotion", async || store("busy").await == "normal").await;
    assert_eq!([store("pinned").await, store("quiet").await, store("soon").await], ["normal", "normal", "hot"]);
    let mut logs = String::new();
    for watcher in watchers {
        signal(&watcher, "TERM").await;
        let output = watcher.wait_with_output().await.unwrap();
        assert!(output.status.success());
        logs += str::from_utf8(&output.stderr).unwrap();
    }
    assert_mentions(&logs, &["requests a second, and at least 4", "under 1 requests a second for 2s"]);
    shop.migrator(&["verify"]).await.exits(0);
}
