//! The sale page and the console in a browser, the console's data, and the demo.

use std::process::Stdio;

use hotrow::store::Wanted;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{
    ADMIN_KEY, API_KEY, Browser, Client, ENTER, Engine, LinkState, Proxy, Shop, eventually, from_now, item_path,
    public_item, signal, solve, token,
};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

fn sale_page(api: &Client, item: &str, buyer: &str) -> String {
    format!("http://{}{}#token={}", api.address, item_path(item).replace("/v1/items", "/sale"), token(buyer))
}

#[tokio::test]
async fn a_buyer_waits_for_the_start_solves_the_challenge_and_keeps_one_hold() {
    let shop = Shop::on(Engine::Sqlite).await;
    shop.configure("[buyers]\ncheckout_url = 'https://shop.example/pay'");
    let api = shop.start().await;
    let browser = Browser::start().await;
    let item = "cap/№ 1";
    let fields =
        json!({"title": MARKUP, "price": 1950, "currency": "EUR", "challenge": true, "starts_at": from_now(900)});
    api.create(public_item(item, fields)).await;
    browser.open(&sale_page(&api, item, "ann")).await;
    for text in [MARKUP, "€19.50", "Starts in\n14:", "Not open yet"] {
        browser.shows(text).await;
    }
    assert_eq!(browser.evaluate("location.hash").await, "");
    api.patch(item, json!({"starts_at": from_now(2)})).await.expect("200");
    browser.shows("Buy now").await;

    // The test cannot read the picture, so it overhears the challenge and solves it with the secret.
    let overhear = "(send => window.fetch = (path, options) => {
        return send(path, options).then(async reply => {
            if (path.endsWith('/challenges')) window.posed = (await reply.clone().json()).challenge;
            return reply;
        });
    })(fetch) && null";
    browser.evaluate(overhear).await;
    browser.type_into("#buy", ENTER).await;
    browser.shows("What does this come to?").await;
    browser.press(&format!("1{ENTER}")).await;
    browser.shows("That was not it").await;
    assert_eq!(browser.evaluate("document.querySelector('#picture').naturalWidth").await, 280);
    browser.press(&format!("{}{ENTER}", solve(item, "ann", &browser.evaluate("window.posed").await))).await;
    browser.shows("It is reserved for you").await;

    browser.reload().await;
    browser.shows("Held for").await;
    let [order] = &api.orders(item).await[..] else { panic!("not one order") };
    let id = order["id"].as_str().unwrap();
    let checkout = browser.evaluate("document.querySelector('#checkout').href").await;
    assert_eq!(checkout, format!("https://shop.example/pay?item=cap%2F%E2%84%96+1&order={id}"));
    api.change(item, id, "confirm").await.expect("200");
    browser.shows("It is yours").await;
    browser.close().await;
}

#[tokio::test]
async fn a_queued_order_survives_clicks_and_reloads_and_refusals_are_explained() {
    let shop = Shop::on(Engine::Postgres).await;
    shop.configure("[queue]\nrequest_timeout = '60s'");
    let api = shop.start().await;
    let browser = Browser::start().await;
    api.create(public_item("cap", json!({"stock": 2}))).await;
    browser.open(&sale_page(&api, "cap", "ann")).await;
    let lock = shop.normal.lock_items("cap").await;
    for _ in 0..2 {
        browser.shows("Buy now").await;
        browser.click("#buy").await;
        browser.click("#buy").await;
        browser.shows("You are in the queue").await;
        browser.reload().await;
    }
    browser.shows("Buy now").await;
    browser.click("#buy").await;
    drop(lock);
    browser.shows("It is reserved for you").await;
    assert_eq!(api.counts("cap").await, [1, 1, 0]);

    browser.click("#cancel").await;
    browser.shows("Your hold was cancelled").await;
    api.buy("cap", "bob").await.expect("201");
    browser.click("#again").await;
    browser.shows("Buy now").await;
    browser.evaluate("document.querySelector('#quantity').value = 2").await;
    browser.click("#buy").await;
    browser.shows("There are not that many left").await;
    api.buy("cap", "cat").await.expect("201");
    browser.shows("Sold out").await;
    browser.open(&sale_page(&api, "absent", "ann")).await;
    browser.shows("There is no such sale").await;
    browser.close().await;
}

#[tokio::test]
async fn a_buyer_chooses_a_size_sees_its_price_and_waits_out_a_pause() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    let browser = Browser::start().await;
    let variants = json!([{"id": "41", "stock": 0, "title": MARKUP}, {"id": "42", "stock": 5, "price": 599_000}]);
    let fields = json!({"price": 499_000, "currency": "huf", "paused": true, "variants": variants});
    api.create(public_item("shoe", fields)).await;
    browser.open(&sale_page(&api, "shoe", "ann")).await;
    for text in ["HUF\u{a0}4,990", "The sale is paused"] {
        browser.shows(text).await;
    }
    api.patch("shoe", json!({"paused": false})).await.expect("200");
    browser.shows("Buy now").await;
    let options = "[...document.querySelector('#variant')].map(option => [option.text, option.disabled])";
    assert_eq!(
        browser.evaluate(options).await,
        json!([["", false], [format!("{MARKUP} (sold out)"), true], ["42", false]])
    );
    browser.click("option[value='42']").await;
    browser.shows("HUF\u{a0}5,990").await;
    browser.click("#buy").await;
    browser.shows("It is reserved for you").await;
    assert_eq!(api.variant_counts("shoe").await, [[0, 0, 0], [4, 1, 0]]);
    browser.close().await;
}

#[tokio::test]
async fn an_operator_creates_and_restocks_an_item_and_sees_a_move_and_an_outage() {
    let shop = Shop::across(Engine::Postgres, Engine::Sqlite).await;
    let network = Proxy::to(&shop.normal.url).await;
    shop.configure_urls(&network.url, &shop.hot.url, "");
    let api = shop.start().await;
    let browser = Browser::start().await;
    browser.open(&format!("http://{}/console", api.address)).await;
    for (key, text) in [(API_KEY, "That is not the admin key"), (ADMIN_KEY, "Healthy")] {
        browser.press(&format!("{key}{ENTER}")).await;
        browser.shows(text).await;
    }
    browser.click("#open-create").await;
    browser.press(MARKUP).await;
    browser.click("[name=public]").await;
    browser.type_into("[name=stock]", &format!("5{ENTER}")).await;
    browser.shows("needs per_buyer_limit and hold_seconds").await;
    browser.click("[name=public]").await;
    browser.click("#create .primary").await;
    browser.shows(MARKUP).await;
    browser.click("#open-restock").await;
    browser.press(MARKUP).await;
    browser.type_into("[name=delta]", &format!("700{ENTER}")).await;
    browser.shows("705").await;
    assert_eq!(api.counts(MARKUP).await, [705, 0, 0]);

    let stores = shop.stores().await;
    let item = stores.read(&MARKUP.parse().unwrap(), &Wanted::item()).await.unwrap().unwrap().snapshot.item;
    assert!(
        stores.normal().placements().apply(item.number, &item.placement.claim(&"hot".parse().unwrap())).await.unwrap()
    );
    browser.shows("normal → hot, no migrator").await;

    network.set(LinkState::Down);
    browser.shows("Store down: normal").await;
    network.set(LinkState::Up);
    browser.shows("Healthy").await;
    browser.close().await;
}

#[tokio::test]
async fn the_overview_holds_the_traffic_of_every_instance() {
    let (shop, api) = Shop::open(Engine::Mysql).await;
    let other = shop.start().await;
    api.create(json!({"id": "cap", "stock": 1_000_000, "store": "hot"})).await;
    api.create(public_item("hat", json!({"stock": 0}))).await;
    let mut round = 0;
    let is_positive = |value: &Value| value.as_f64().is_some_and(|number| number > 0.0);
    eventually("both instances' figures show", async || {
        round += 1;
        other.crowd("cap", &format!("{round}-"), 5).await;
        other.get("/v1/sales/hat").await.expect("200");
        api.buy("hat", "ann").await.expect("sold_out");
        let overview = api.get("/v1/overview").await.expect("200");
        let figures = "/orders_per_second /views_per_second /refusals_per_second/sold_out /latency_seconds/p99 \
            /items/0/batch_size /items/0/item/sold /items/1/requests_per_second";
        assert_eq!(overview["instances"].as_array().unwrap().len(), 2);
        figures.split_whitespace().all(|figure| overview.json.pointer(figure).is_some_and(is_positive))
    })
    .await;
}

#[tokio::test]
async fn two_demos_sell_at_once_and_touch_nothing_of_the_users() {
    let shop = Shop::on(Engine::Sqlite).await;
    let demo = async || {
        let mut command = shop.command(env!("CARGO_BIN_EXE_hotrow"));
        command.args(["serve", "--demo", "--listen", "127.0.0.1:0"]).env("TMPDIR", shop.folder.path());
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut link = async |path| loop {
            let line = lines.next_line().await.unwrap().expect("the demo ended");
            if let Some((address, credential)) = line.split_once("http://").and_then(|(_, url)| url.split_once(path)) {
                break Client::new(address.parse().unwrap(), false).signed_in(Some(credential));
            }
        };
        let admin = link("/console#key=").await;
        let buyer = link("/sale/sneaker#token=").await;
        admin.signed_in(Some(ADMIN_KEY)).get("/v1/items").await.expect("unauthorized");
        eventually("the crowd pays", async || admin.counts("sneaker").await[2] > 0).await;
        buyer.post("/v1/sales/sneaker/challenges", json!({})).await.expect("201");
        signal(&process, "INT").await;
        assert!(process.wait().await.unwrap().success());
    };
    tokio::join!(demo(), demo());
    assert_eq!(std::fs::read_dir(shop.folder.path()).unwrap().count(), 1, "only the configuration is left");
    assert_eq!(shop.normal.number("SELECT count(*) FROM sqlite_master").await, 0);
}
