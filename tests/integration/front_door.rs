//! What sheds load before a lane: the cached view, rate limits, CORS and nginx.

use std::fs;
use std::io::Read;
use std::time::Instant;

use futures_util::future::join_all;
use hotrow::config::Config;
use serde_json::json;

use crate::support::{
    API_KEY, Client, Engine, Output, Shop, assert_mentions, eventually, from_now, public_item, token,
};

#[tokio::test]
async fn the_view_keeps_its_etag_until_something_changes_and_decides_no_order() {
    let (shop, api) = Shop::open(Engine::Postgres).await;
    let visitor = api.signed_in(None);
    let other = shop.start().await;
    let description = "A fine cap. ".repeat(200);
    api.create(public_item("cap", json!({"stock": 0, "description": description}))).await;
    let view = visitor.get("/v1/sales/cap").await.expect("200");
    assert_eq!((&view["state"], view.header("cache-control")), (&json!("sold_out"), Some("public, max-age=1")));
    let unchanged = [("if-none-match", &*format!("\"old\", {}", view.header("etag").unwrap()))];
    for client in [&visitor, &other] {
        client.send("GET", "/v1/sales/cap", &unchanged, "").await.expect("304");
    }
    let packed = visitor.send("GET", "/v1/sales/cap", &[("accept-encoding", "br, gzip")], "").await;
    let mut unpacked = vec![];
    flate2::read::GzDecoder::new(&packed.bytes[..]).read_to_end(&mut unpacked).unwrap();
    assert_eq!((&unpacked[..], packed.header("vary")), (&view.bytes[..], Some("accept-encoding")));
    assert_eq!(visitor.send("GET", "/v1/sales/cap", &[("accept-encoding", "gzip;q=0")], "").await.bytes, view.bytes);

    other.adjust("cap", "k", json!({"delta": 3})).await.expect("201");
    api.as_buyer("ann").place("cap", "k", json!({})).await.expect("201");
    let becomes = async |field: &str, value| {
        eventually(field, async || visitor.get("/v1/sales/cap").await[field] == value).await;
    };
    becomes("available", json!(2)).await;
    assert_eq!(visitor.send("GET", "/v1/sales/cap", &unchanged, "").await["description"], description);
    for (patch, field, value) in [
        (json!({"title": "Cap"}), "title", "Cap"),
        (json!({"ends_at": from_now(1)}), "state", "ended"),
        (json!({"public": false}), "code", "not_found"),
    ] {
        other.patch("cap", patch).await.expect("200");
        becomes(field, json!(value)).await;
    }
}

#[tokio::test]
async fn a_storm_of_views_reads_an_item_once_a_second() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(public_item("cap", json!({}))).await;
    let visitor = api.signed_in(None);
    for (path, outcome) in [("/v1/sales/cap", "200"), ("/v1/sales/absent", "not_found")] {
        let before = api.statements("normal", "read").await;
        let started = Instant::now();
        for _ in 0..20 {
            join_all((0..50).map(async |_| visitor.get(path).await.expect(outcome))).await;
        }
        let reads = api.statements("normal", "read").await - before;
        assert!((1.0..=1.0 + started.elapsed().as_secs_f64()).contains(&reads), "{reads} reads for {path}");
    }
}

/// Sends until the first 429, and returns how many got through.
async fn admitted(client: &Client, path: &str, forwarded_for: impl Fn(usize) -> String) -> usize {
    for count in 0..100 {
        let answer = client.send("GET", path, &[("x-forwarded-for", &forwarded_for(count))], "").await;
        if answer.outcome() == "rate_limited" {
            assert_eq!((answer.header("retry-after"), answer.header("cache-control")), (Some("1"), Some("no-store")));
            return count;
        }
    }
    100
}

#[tokio::test]
async fn limits_hold_by_address_and_by_buyer_and_spare_keys_and_probes() {
    let shop = Shop::on(Engine::Sqlite).await;
    let start = async |more: &str| {
        let rate = "{ per_second = 1, burst = 5 }";
        shop.configure(&format!("[rate_limits]\nper_address = {rate}\nper_buyer = {rate}\n{more}"));
        shop.start().await
    };
    let view = "/v1/sales/cap";
    let orders = "/v1/items/cap/orders";
    let limited = 5..100;
    let same = |_| "192.0.2.200".to_owned();
    let changing = |number| format!("192.0.2.{number}");

    let direct = start("").await;
    assert!(limited.contains(&admitted(&direct.signed_in(None), view, changing).await));
    assert_mentions(&direct.log(), &["rate_limits.trusted_proxies"]);
    assert_eq!(admitted(&direct.signed_in(None), "/healthz", same).await, 100);
    assert_eq!(admitted(&direct.signed_in(Some(API_KEY)), orders, same).await, 100);

    let proxied = start("trusted_proxies = ['127.0.0.1']\napi_key = { per_second = 1, burst = 5 }").await;
    assert_eq!(admitted(&proxied.signed_in(None), view, changing).await, 100);
    assert!(limited.contains(&admitted(&proxied.signed_in(Some("a wrong key")), orders, same).await));
    for client in [proxied.as_buyer("ann"), proxied.as_buyer("bob"), proxied.signed_in(Some(API_KEY))] {
        assert!(limited.contains(&admitted(&client, orders, changing).await));
    }
    assert_eq!(admitted(&start("enabled = false").await.as_buyer("ann"), orders, same).await, 100);
}

#[tokio::test]
async fn only_configured_origins_get_cors_headers() {
    let (shop, closed) = Shop::open(Engine::Sqlite).await;
    shop.configure("[buyers]\ncors_origins = ['https://shop.example']");
    let open = shop.start().await;
    for (api, origin, allowed) in [
        (&closed, "https://shop.example", false),
        (&open, "https://shop.example.org", false),
        (&open, "https://shop.example", true),
    ] {
        for (method, path) in [("OPTIONS", "/v1/items/cap/orders"), ("GET", "/v1/sales/cap")] {
            let answer = api.signed_in(None).send(method, path, &[("origin", origin)], "").await;
            assert_eq!(answer.header("access-control-allow-origin"), allowed.then_some(origin));
            assert_eq!(answer.status == 204, allowed && method == "OPTIONS");
        }
    }
    assert_eq!(open.get("/v1/sales/cap").await.header("vary"), Some("origin"));
}

#[test]
fn a_setting_that_could_never_work_is_named() {
    for (key, value) in [
        ("buyers.cors_origins", "['*']"),
        ("buyers.cors_origins", "['https://shop.example/']"),
        ("buyers.checkout_url", "'javascript:pay()'"),
        ("buyers.link_lifetime", "'0s'"),
        ("rate_limits.trusted_proxies", "['nginx']"),
        ("rate_limits.per_buyer", "{ per_second = 0, burst = 1 }"),
    ] {
        let parsed = Config::parse(&format!("{key} = {value}\nstores.normal.url = 'sqlite://a'"), ".".as_ref());
        assert_mentions(&parsed.err().expect(value).to_string(), &[key]);
    }
}

#[tokio::test]
async fn the_nginx_example_caches_what_is_public_and_nothing_else() {
    let (shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(public_item("a/b", json!({}))).await;
    let folder = shop.folder.path().display();
    let run = async |script: &str| Output::of(shop.command("sh").args(["-c", script])).await;
    run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
        -keyout key.pem -out fullchain.pem")
    .await
    .exits(0);
    let mut site = include_str!("../../config/nginx.conf").replace("127.0.0.1:8080", &api.address.to_string());
    site = site.replace("listen 443", &format!("listen unix:{folder}/socket"));
    for place in ["/var/lib/nginx", "/var/log/nginx", "/etc/ssl/hotrow"] {
        site = site.replace(place, &folder.to_string());
    }
    let spools = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path spool;"));
    let main = "daemon off; master_process off; pid pid; events {}";
    fs::write(format!("{folder}/nginx.conf"), format!("{main} http {{ access_log off; {} {site} }}", spools.concat()))
        .unwrap();
    let _nginx =
        shop.command("nginx").args(["-e", "stderr", "-p", &folder.to_string(), "-c", "nginx.conf"]).spawn().unwrap();
    let curl = async |path: &str, more: &str| {
        run(&format!(
            "curl -si --noproxy '*' --cacert fullchain.pem --unix-socket socket 'https://localhost{path}' {more}"
        ))
        .await
        .stdout
    };

    eventually("a hit", async || curl("/v1/sales/a%2Fb", "").await.contains("x-cache: HIT")).await;
    assert_mentions(&curl("/sale/a%2Fb?1", "").await, &["HTTP/2 200", "x-cache: MISS", "content-security-policy"]);
    assert_mentions(&curl("/sale/a%2Fb?2", "").await, &["x-cache: HIT"]);
    let orders = "/v1/items/a%2Fb/orders?link=private";
    let ann = format!("-H 'Authorization: Bearer {}'", token("ann"));
    let placed = curl(orders, &format!("{ann} -H 'Idempotency-Key: k' -d {{}}")).await;
    assert_mentions(&placed, &["HTTP/2 201"]);
    let order = placed.lines().find_map(|line| line.strip_prefix("location: ")).unwrap();
    assert_mentions(&curl(order, &ann).await, &["HTTP/2 200"]);
    assert_mentions(&curl(order, "").await, &["HTTP/2 401"]);
    let log = || fs::read_to_string(format!("{folder}/hotrow.log")).unwrap();
    eventually("the log is flushed", async || log().contains(" 401 ")).await;
    assert!(!log().contains("private"));
}
