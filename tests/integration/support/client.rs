//! Talks to an instance over a real socket, as a shop's backend would.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::HeaderMap;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub const ADMIN_KEY: &str = "the-admin-key-of-the-tests";
pub const API_KEY: &str = "the-api-key-of-the-tests";
pub const TOKEN_SECRET: &str = "the-token-secret-of-the-tests-which-is-long";

#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    credential: Option<String>,
    pool: legacy::Client<HttpConnector, Full<Bytes>>,
}

#[derive(Clone, Debug)]
pub struct ApiAnswer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl std::ops::Index<&str> for ApiAnswer {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.json[field]
    }
}

impl ApiAnswer {
    /// The status of a success, the `code` of a problem.
    pub fn outcome(&self) -> String {
        self["code"].as_str().map_or_else(|| self.status.to_string(), Into::into)
    }

    #[track_caller]
    pub fn expect(self, outcome: &str) -> Self {
        assert_eq!(self.outcome(), outcome, "{}", self.text());
        self
    }

    #[track_caller]
    pub fn id(&self) -> String {
        self["id"].as_str().unwrap_or_else(|| panic!("no id in {}", self.text())).into()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.bytes).unwrap_or("(not text)")
    }
}

/// How often each outcome came, as in `201: 5, sold_out: 95`.
pub fn tally<'a>(answers: impl IntoIterator<Item = &'a ApiAnswer>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    answers.into_iter().for_each(|answer| *counts.entry(answer.outcome()).or_default() += 1);
    counts.iter().map(|(outcome, count)| format!("{outcome}: {count}")).collect::<Vec<_>>().join(", ")
}

pub fn item_path(item: &str) -> String {
    format!("/v1/items/{}", utf8_percent_encode(item, NON_ALPHANUMERIC))
}

impl Client {
    pub fn new(address: SocketAddr, http2: bool) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let pool = legacy::Client::builder(TokioExecutor::new()).http2_only(http2).build(connector);
        Self { address, credential: Some(ADMIN_KEY.into()), pool }
    }

    /// The same client with another credential, or none. It starts with the admin key.
    pub fn signed_in(&self, credential: Option<&str>) -> Self {
        Self { credential: credential.map(Into::into), ..self.clone() }
    }

    /// `None` if no whole answer arrived.
    pub async fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> Option<ApiAnswer> {
        let mut request = hyper::Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        if let Some(credential) = &self.credential {
            request = request.header("authorization", format!("Bearer {credential}"));
        }
        for (name, value) in headers {
            request = request.header(*name, value.as_bytes());
        }
        let (head, body) = self.pool.request(request.body(Full::new(body.into())).unwrap()).await.ok()?.into_parts();
        let bytes = body.collect().await.ok()?.to_bytes();
        let json = serde_json::from_slice(&bytes).unwrap_or_default();
        Some(ApiAnswer { status: head.status.as_u16(), headers: head.headers, bytes, json })
    }

    pub async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> ApiAnswer {
        self.try_send(method, path, headers, body).await.unwrap_or_else(|| panic!("no answer to {method} {path}"))
    }

    pub async fn get(&self, path: &str) -> ApiAnswer {
        self.send("GET", path, &[], "").await
    }

    pub async fn post(&self, path: &str, body: Value) -> ApiAnswer {
        self.send("POST", path, &[], body.to_string()).await
    }

    pub async fn create(&self, item: Value) -> ApiAnswer {
        self.post("/v1/items", item).await.expect("201")
    }

    pub async fn patch(&self, item: &str, rules: Value) -> ApiAnswer {
        self.send("PATCH", &item_path(item), &[], rules.to_string()).await
    }

    pub async fn place(&self, item: &str, key: &str, order: Value) -> ApiAnswer {
        self.send("POST", &(item_path(item) + "/orders"), &[("idempotency-key", key)], order.to_string()).await
    }

    /// One unit, under the key `k`.
    pub async fn buy(&self, item: &str, buyer: &str) -> ApiAnswer {
        self.place(item, "k", json!({"buyer": buyer})).await
    }

    /// One unit each for `{prefix}0`, `{prefix}1`, ..., all at once.
    pub async fn crowd(&self, item: &str, prefix: &str, buyers: usize) -> Vec<ApiAnswer> {
        futures_util::future::join_all((0..buyers).map(async |n| self.buy(item, &format!("{prefix}{n}")).await)).await
    }

    /// The same through the bulk route, all of which must succeed. Returns the orders' ids.
    pub async fn fill(&self, item: &str, prefix: &str, buyers: usize) -> Vec<String> {
        let mut ids = vec![];
        for chunk in (0..buyers).collect::<Vec<_>>().chunks(1000) {
            let orders: Vec<_> =
                chunk.iter().map(|n| json!({"item": item, "buyer": format!("{prefix}{n}"), "key": "k"})).collect();
            let answer = self.post("/v1/order-batches", json!({"orders": orders})).await.expect("200");
            let id = |result: &Value| result["order"]["id"].as_str().unwrap_or_else(|| panic!("{result}")).to_owned();
            ids.extend(answer["results"].as_array().unwrap().iter().map(id));
        }
        ids
    }

    pub async fn change(&self, item: &str, order: &str, verb: &str) -> ApiAnswer {
        self.post(&format!("{}/orders/{order}/{verb}", item_path(item)), json!({})).await
    }

    pub async fn refund(&self, item: &str, order: &str, key: &str, body: Value) -> ApiAnswer {
        let path = format!("{}/orders/{order}/refund", item_path(item));
        self.send("POST", &path, &[("idempotency-key", key)], body.to_string()).await
    }

    /// With its confirmed orders.
    pub async fn delete(&self, item: &str) -> ApiAnswer {
        self.send("DELETE", &(item_path(item) + "?with_orders=true"), &[], "").await
    }

    pub async fn erase(&self, buyer: &str) -> ApiAnswer {
        self.send("DELETE", &format!("/v1/buyers/{}", utf8_percent_encode(buyer, NON_ALPHANUMERIC)), &[], "").await
    }

    pub async fn adjust(&self, item: &str, key: &str, body: Value) -> ApiAnswer {
        self.send("POST", &(item_path(item) + "/adjustments"), &[("idempotency-key", key)], body.to_string()).await
    }

    /// Available, reserved, sold.
    pub async fn counts(&self, item: &str) -> [i64; 3] {
        let item = self.get(&item_path(item)).await.expect("200");
        ["available", "reserved", "sold"].map(|counter| item[counter].as_i64().unwrap())
    }

    /// The same for each variant.
    pub async fn variant_counts(&self, item: &str) -> Vec<[i64; 3]> {
        let item = self.get(&item_path(item)).await.expect("200");
        let counts = |variant: &Value| ["available", "reserved", "sold"].map(|name| variant[name].as_i64().unwrap());
        item["variants"].as_array().unwrap().iter().map(counts).collect()
    }

    /// Every row of a list, `limit` at a time.
    pub async fn pages(&self, path: &str, limit: usize) -> Vec<Value> {
        let mut rows = vec![];
        let mut after = String::new();
        let joint = if path.contains('?') { '&' } else { '?' };
        loop {
            let page = self.get(&format!("{path}{joint}limit={limit}{after}")).await.expect("200");
            let data = page["data"].as_array().unwrap();
            rows.extend(data.iter().cloned());
            match page["next"].as_str() {
                // At its end, a feed gives back the cursor that it was given.
                Some(next) if after != format!("&after={next}") => after = format!("&after={next}"),
                _ => return rows,
            }
        }
    }

    pub async fn orders(&self, item: &str) -> Vec<Value> {
        self.pages(&(item_path(item) + "/orders"), 1000).await
    }

    /// The sum of the series whose line starts with `hotrow_{series}`.
    pub async fn metric(&self, series: &str) -> f64 {
        let metrics = self.get("/metrics").await.expect("200");
        let start = format!("hotrow_{series}");
        let lines = metrics.text().lines().filter(|line| line.starts_with(&start));
        lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    }

    pub async fn statements(&self, store: &str, statement: &str) -> f64 {
        self.metric(&format!(r#"store_statements_total{{store="{store}",statement="{statement}"}}"#)).await
    }
}
