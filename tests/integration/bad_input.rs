//! Bad requests and bad configuration get an error that names the cause.

use std::path::Path;

use hotrow::config::Config;
use serde_json::json;

use crate::support::{Engine, Shop, assert_mentions};

#[tokio::test]
async fn a_bad_request_names_its_field_and_changes_nothing() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(json!({"id": "a", "stock": 5, "ends_at": "2100-01-01T00:00:00Z"})).await;
    let long = format!(r#"{{"buyer": "{}"}}"#, "é".repeat(128));
    let orders = "POST /v1/items/a/orders";
    let items = "POST /v1/items";
    let adjustments = "POST /v1/items/a/adjustments";
    let cases = [
        // A negative quantity has raised the stock in other shops.
        (orders, r#"{"buyer": "b", "quantity": -5}"#, "quantity: must be a whole number from 1"),
        (orders, r#"{"buyer": "b", "quantity": 0}"#, "quantity: must be"),
        (orders, r#"{"buyer": "b", "quantity": 9007199254740992}"#, "quantity: must be"),
        (orders, r#"{"buyer": "b", "quantity": 1.5}"#, "quantity: invalid type"),
        (orders, r#"{"buyer": "b", "quantity": null}"#, "quantity: invalid type"),
        (orders, r#"{"buyer": "b", "quantty": 2}"#, "unknown field `quantty`"),
        (orders, r#"{"buyer": "b", "quantity": 1, "quantity": 2}"#, "duplicate field `quantity`"),
        (orders, r#"{"buyer": ""}"#, "buyer: must be 1 to 255 bytes"),
        (orders, &long, "buyer: must be 1 to 255 bytes long, not 256"),
        (orders, r#"{"buyer": "a\u0000b"}"#, "buyer: must not hold the control character U+0000"),
        (orders, r#"{"buyer": 7}"#, "buyer: invalid type"),
        (orders, "", "buyer"),
        (orders, r#"["b", 1]"#, "must be a JSON object"),
        (orders, r#"{"buyer": "b"} x"#, "not valid JSON"),
        (items, r#"{"id": "..", "stock": 1}"#, "id: must not be"),
        (items, r#"{"id": "b", "stock": -1}"#, "stock: must be"),
        (items, r#"{"id": "b", "stock": 1, "per_buyer_limt": 1}"#, "unknown field `per_buyer_limt`"),
        (items, r#"{"id": "b", "stock": 1, "price": 19.99}"#, "price: invalid type"),
        (items, r#"{"id": "b", "stock": 1, "currency": "euro"}"#, "currency: must be a three-letter code"),
        (items, r#"{"id": "b", "stock": 1, "store": "cold"}"#, "there are normal, hot"),
        (items, r#"{"id": "b", "stock": 1, "public": true}"#, "needs per_buyer_limit and hold_seconds"),
        (items, r#"{"id": "b", "stock": 1, "ends_at": "2030-01-01"}"#, "ends_at: must be an RFC 3339 time"),
        ("PATCH /v1/items/a", r#"{"starts_at": "2100-01-01T00:00:00Z"}"#, "later than starts_at"),
        ("PATCH /v1/items/a", r#"{"stock": 9}"#, "adjustments"),
        ("PATCH /v1/items/a", r#"{"store": "hot"}"#, "hotspot-migrator"),
        (adjustments, r#"{"set": 9}"#, "expected:"),
        (adjustments, r#"{"delta": 1, "set": 9, "expected": 5}"#, "either `delta`"),
        ("GET /v1/items/a/orders?limit=1001", "", "limit: must be from 1 to 1000"),
        ("GET /v1/items/a/orders?stauts=reserved", "", "unknown field `stauts`"),
        ("GET /v1/items/a/orders?key=k", "", "needs `buyer`"),
        ("GET /v1/items/a/events?after=junk", "", "after:"),
        ("GET /v1/items/a/events?wait=61", "", "wait:"),
        ("GET /v1/items?after=%2A", "", "after:"),
        ("GET /v1/items/%FF", "", "UTF-8"),
    ];
    for (request, body, detail) in cases {
        let (method, path) = request.split_once(' ').unwrap();
        let answer =
            api.send(method, path, &[("idempotency-key", "k")], body.to_owned()).await.expect("invalid_request");
        assert_eq!(answer.header("content-type"), Some("application/problem+json"));
        assert_mentions(answer["detail"].as_str().unwrap(), &[detail]);
    }
    let keyless = api.post("/v1/items/a/orders", json!({"buyer": "b"})).await.expect("invalid_request");
    assert_mentions(keyless.text(), &["Idempotency-Key"]);
    api.place("a", "k", json!({"buyer": "b".repeat(9000)})).await.expect("too_large");
    assert_eq!(
        api.send("PUT", "/v1/items/a", &[], "").await.expect("method_not_allowed").header("allow"),
        Some("GET, PATCH, DELETE")
    );
    api.get("/v2/items").await.expect("not_found");
    assert_eq!((api.counts("a").await, api.pages("/v1/items", 9).await.len()), ([5, 0, 0], 1));
}

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, Path::new("/etc/hotrow")).map_err(|error| error.to_string())
}

#[test]
fn a_bad_configuration_names_its_key_and_shows_no_password() {
    let store = "[stores.normal]\nurl = 'postgres://shop:hunter2@db/shop'\n";
    let cases = [
        (format!("{store}pool_sise = 3"), "line 3: stores.normal.pool_sise: unknown field `pool_sise`"),
        (format!("{store}pool_size = 0"), "stores.normal.pool_size"),
        (format!("{store}timeout = 3"), "stores.normal.timeout"),
        (format!("{store}timeout = '0s'"), "stores.normal.timeout: must be from 1ms"),
        (format!("{store}[queue]\nwidth = -1"), "line 4: queue.width"),
        (format!("listen = '8080'\n{store}"), "listen: must be an address and a port"),
        (store.replace("normal", "hot"), "add a section [stores.normal]"),
        (store.replace("postgres:", "oracle:"), "stores.normal.url: must start with postgres://"),
        (store.replace("shop'", "shop"), "line 2"),
        ("[stores]\nnormal = 'postgres://shop:hunter2@db/shop'".into(), "a section such as [stores.normal]"),
    ];
    for (text, message) in cases {
        let error = parse(&text).err().unwrap_or_else(|| panic!("accepted:\n{text}"));
        assert_mentions(&error, &[message]);
        assert!(!error.contains("hunter2"), "{error}");
    }
    let from_notepad = parse("\u{feff}[stores.normal]\r\nurl = 'sqlite://data/a.db'\r\n").unwrap();
    assert_eq!(from_notepad.stores.values().next().unwrap().url, "sqlite:///etc/hotrow/data/a.db");
}

#[test]
fn the_reference_configuration_shows_the_true_defaults() {
    let text = include_str!("../../config/hotrow.toml");
    let uncommented: Vec<_> = text
        .lines()
        .map(|line| line.strip_prefix('#').filter(|rest| rest.starts_with(char::is_alphabetic)).unwrap_or(line))
        .collect();
    let summary = |config: Config| {
        let store = &config.stores[&"normal".parse().unwrap()];
        let store = (store.pool_size, store.timeout, store.connect_timeout, store.durability);
        format!("{:?}", (config.listen, config.migrate, store, config.queue, config.http, config.log))
    };
    assert_eq!(summary(parse(text).unwrap()), summary(parse(&uncommented.join("\n")).unwrap()));
}
