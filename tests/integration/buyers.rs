//! Buyer tokens, challenges and order links.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use crate::support::{
    API_KEY, Client, Engine, Shop, TOKEN_SECRET, from_now, on_every_engine, public_item, solve, tally, token,
};

on_every_engine!(a_buyer_acts_only_on_their_own_orders);

async fn a_buyer_acts_only_on_their_own_orders(engine: Engine) {
    let (_shop, api) = Shop::open(engine).await;
    api.create(public_item("cap", json!({"store": "hot"}))).await;
    let ann = api.as_buyer("ann");
    let bob = api.as_buyer("bob");
    let order = ann.place("cap", "k", json!({})).await.expect("201");
    let id = order.id();
    let path = order.header("location").unwrap();
    assert_eq!((&order["buyer"], order.header("cache-control")), (&json!("ann"), Some("no-store")));

    bob.buy("cap", "ann").await.expect("forbidden");
    bob.get(path).await.expect("not_found");
    bob.change("cap", &id, "cancel").await.expect("not_found");
    bob.get("/v1/items/cap/orders?buyer=ann").await.expect("forbidden");
    for list in ["/v1/items/cap/orders", "/v1/items/cap/orders?key=k"] {
        assert_eq!(bob.get(list).await["data"], json!([]));
        assert_eq!(ann.get(list).await["data"], json!([order.json]));
    }
    for verb in ["confirm", "refund", "extend"] {
        ann.change("cap", &id, verb).await.expect("forbidden");
    }
    for path in ["/v1/items", "/v1/items/cap", "/v1/items/cap/events", "/metrics", "/v1/overview"] {
        ann.get(path).await.expect("forbidden");
    }
    for path in ["/v1/items", "/v1/items/cap/adjustments", "/v1/order-batches"] {
        ann.post(path, json!({})).await.expect("forbidden");
    }
    assert_eq!(ann.get(path).await.json, order.json);
    assert_eq!(ann.change("cap", &id, "cancel").await["status"], "cancelled");
    assert_eq!(api.counts("cap").await, [10, 0, 0]);
}

#[tokio::test]
async fn an_item_that_is_not_public_looks_like_a_missing_one() {
    let (_shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(json!({"id": "hidden", "stock": 5, "challenge": true})).await;
    let id = api.buy("hidden", "ann").await.id();
    let requests = [
        ("GET", "/v1/sales/ITEM", ""),
        ("GET", "/sale/ITEM", ""),
        ("POST", "/v1/sales/ITEM/challenges", ""),
        ("POST", "/v1/sales/ITEM/links", r#"{"challenge": "x", "answer": 1}"#),
        ("POST", "/v1/items/ITEM/orders", ""),
        ("GET", "/v1/items/ITEM/orders", ""),
        ("GET", "/v1/items/ITEM/orders?key=k", ""),
        ("GET", "/v1/items/ITEM/orders/ID", ""),
        ("POST", "/v1/items/ITEM/orders/ID/cancel", ""),
    ];
    for client in [api.as_buyer("ann"), api.signed_in(None)] {
        for (method, path, body) in requests {
            let ask = async |item| {
                let path = path.replace("ITEM", item).replace("ID", &id);
                let mut answer = client.send(method, &path, &[("idempotency-key", "k")], body).await;
                answer.headers.remove("date");
                (answer.status, answer.headers, answer.bytes)
            };
            assert_eq!(ask("hidden").await, ask("absent").await, "{method} {path}");
        }
    }
}

fn sign(algorithm: Algorithm, secret: &str, claims: Value) -> String {
    jsonwebtoken::encode(&Header::new(algorithm), &claims, &EncodingKey::from_secret(secret.as_bytes()).unwrap())
        .unwrap()
}

#[tokio::test]
async fn only_a_genuine_current_token_is_accepted() {
    let shop = Shop::on(Engine::Sqlite).await;
    shop.configure("[log]\nlevel = 'debug'");
    let api = shop.start().await;
    api.create(public_item("cap", json!({}))).await;
    let now = jsonwebtoken::get_current_timestamp();
    let claims = json!({"sub": "ann", "aud": "hotrow", "exp": now + 600});
    let with = |name: &str, value: Value| {
        let mut claims = claims.clone();
        claims[name] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        sign(Algorithm::HS256, TOKEN_SECRET, claims)
    };
    let body = URL_SAFE_NO_PAD.encode(claims.to_string());
    let bobs = token("bob");
    let [head, _, signature] = bobs.split('.').collect::<Vec<_>>()[..] else { panic!("not a JWT") };
    let refused = [
        sign(Algorithm::HS256, API_KEY, claims.clone()),
        sign(Algorithm::HS512, TOKEN_SECRET, claims.clone()),
        format!("{}.{body}.", URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#)),
        format!("{head}.{body}."),
        format!("{head}.{body}.{signature}"),
        with("exp", json!(now - 1)),
        with("exp", Value::Null),
        with("nbf", json!(now + 300)),
        with("aud", json!("another service")),
        with("aud", Value::Null),
        with("sub", Value::Null),
        with("sub", json!(7)),
        with("sub", json!("a\nb")),
        TOKEN_SECRET.into(),
    ];
    for (number, token) in refused.iter().enumerate() {
        let answer = api.signed_in(Some(token)).place("cap", "k", json!({})).await;
        assert_eq!(answer.outcome(), "unauthorized", "token {number}");
        assert!(!api.log().contains(token) && !answer.text().contains(token));
    }
    let minted = shop.hotrow(&["token", "ann"]).await.exits(0).stdout;
    for token in [minted.trim(), &with("aud", json!(["shop", "hotrow"])), &with("nbf", json!(now + 5))] {
        assert_eq!(api.signed_in(Some(token)).place("cap", "k", json!({})).await.expect("201")["buyer"], "ann");
    }
}

async fn order_at(client: &Client, url: &str, key: &str) -> String {
    client.send("POST", url, &[("idempotency-key", key)], "").await.outcome()
}

/// The challenge comes from one instance and the link from another.
async fn earn_link(asked: &Client, answered: &Client, buyer: &str) -> String {
    let posed = asked.as_buyer(buyer).post("/v1/sales/cap/challenges", json!({})).await.expect("201");
    let png = STANDARD.decode(posed["picture"].as_str().unwrap().strip_prefix("data:image/png;base64,").unwrap());
    assert!(png.unwrap().starts_with(b"\x89PNG"));
    let solution = json!({"challenge": posed["challenge"], "answer": solve("cap", buyer, &posed["challenge"])});
    answered.as_buyer("thief").post("/v1/sales/cap/links", solution.clone()).await.expect("challenge_required");
    answered.as_buyer(buyer).post("/v1/sales/cap/links", solution).await.expect("201")["url"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_link_works_on_any_instance_for_one_buyer_and_one_item_until_it_expires() {
    let (shop, api) = Shop::open(Engine::Postgres).await;
    shop.configure("[buyers]\nlink_lifetime = '1ms'");
    let hasty = shop.start().await;
    for item in ["cap", "hat"] {
        api.create(public_item(item, json!({"challenge": true}))).await;
    }
    let link = earn_link(&hasty, &api, "ann").await;
    let expired = earn_link(&api, &hasty, "ann").await;
    tokio::time::sleep(Duration::from_millis(2)).await;
    let ann = hasty.as_buyer("ann");
    let plain = "/v1/items/cap/orders";
    let challenge = ann.post("/v1/sales/cap/challenges", json!({})).await;
    let unsolved = format!("{plain}?link={}", challenge["challenge"].as_str().unwrap());
    for url in [plain, &expired, &unsolved, &link.replace("/cap/", "/hat/"), &link.replace("link=A", "link=B")] {
        assert_eq!(order_at(&ann, url, "k").await, "challenge_required", "{url}");
    }
    assert_eq!(order_at(&api.as_buyer("bob"), &link, "k").await, "challenge_required");
    assert_eq!(order_at(&ann, &link, "k").await, "201");
    // A replay needs no link, and a new order does. The shop's key never does.
    assert_eq!(order_at(&ann, &expired, "k").await, "201");
    assert_eq!(order_at(&ann, plain, "k2").await, "challenge_required");
    api.signed_in(Some(API_KEY)).buy("cap", "bob").await.expect("201");
    assert_eq!((api.counts("cap").await, api.counts("hat").await), ([8, 2, 0], [10, 0, 0]));
}

#[tokio::test]
async fn challenges_need_an_open_sale_and_guesses_are_limited_even_with_rate_limits_off() {
    let shop = Shop::on(Engine::Sqlite).await;
    shop.configure("[rate_limits]\nenabled = false");
    let api = shop.start().await;
    let ann = api.as_buyer("ann");
    for (item, rules, outcome) in [
        ("early", json!({"challenge": true, "starts_at": from_now(600)}), "not_started"),
        ("late", json!({"challenge": true, "ends_at": from_now(-600)}), "ended"),
        ("plain", json!({}), "invalid_request"),
        ("cap", json!({"challenge": true}), "201"),
    ] {
        api.create(public_item(item, rules)).await;
        ann.post(&format!("/v1/sales/{item}/challenges"), json!({})).await.expect(outcome);
    }
    let mut answers = vec![];
    for error in [1, 1, 1, 1, 1, 0] {
        let challenge = &ann.post("/v1/sales/cap/challenges", json!({})).await["challenge"];
        let guess = json!({"challenge": challenge, "answer": solve("cap", "ann", challenge) + error});
        answers.push(ann.post("/v1/sales/cap/links", guess).await);
    }
    assert_eq!(tally(&answers), "rate_limited: 1, wrong_answer: 5");
    earn_link(&api, &api, "bob").await;
}
