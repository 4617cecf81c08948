//! The demo's three sales and their simulated crowd, which calls over a socket like any client.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use hotrow::http::Secret;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{self, SendRequest};
use hyper::header::AUTHORIZATION;
use hyper::{Method, Request};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rand::{random_bool, random_range};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, sleep};

const COUNTDOWN: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(50);
/// On a slow machine fewer visitors come, so that they do not pile up.
const VISITORS_MAX: usize = 5000;
/// The featured item's, with their stock. The first and the last sell out early.
const SIZES: [(&str, u32); 7] =
    [("39", 400), ("40", 50_000), ("41", 50_000), ("42", 50_000), ("43", 50_000), ("44", 50_000), ("45", 2500)];

#[derive(Clone)]
pub struct Crowd {
    address: SocketAddr,
    admin_key: Secret,
    connection: SendRequest<Full<Bytes>>,
}

impl Crowd {
    /// The item that the visitor is invited to buy. It has stock for the whole demo.
    pub const FEATURED_ITEM: &str = "sneaker";
    /// A demo that is left running must not fill the disk.
    pub const DURATION: Duration = Duration::from_secs(15 * 60);

    /// Connects, and creates the items.
    pub async fn set_up(address: SocketAddr, admin_key: Secret) -> anyhow::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (connection, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        let crowd = Self { address, admin_key, connection };
        let opening = jiff::Timestamp::now() + COUNTDOWN;
        let sizes = SIZES.map(|(size, stock)| json!({"id": size, "title": format!("EU {size}"), "stock": stock}));
        let items = [
            json!({
                "id": Self::FEATURED_ITEM, "title": "Aero Runner, Ember Edition", "store": "hot", "variants": sizes,
                "description": "One colourway, one production run. When they are gone, they are gone.",
                "price": 14_900, "currency": "EUR", "per_buyer_limit": 2, "hold_seconds": 120,
                "starts_at": opening, "ends_at": opening + Duration::from_secs(8 * 60 * 60),
                "public": true, "challenge": true,
            }),
            json!({
                "id": "ticket", "title": "Launch night, front row", "store": "hot", "stock": 800, "price": 6500,
                "currency": "EUR", "per_buyer_limit": 1, "hold_seconds": 15, "public": true,
            }),
            json!({
                "id": "socks", "title": "Everyday socks", "stock": 20_000, "price": 900, "currency": "EUR",
                "hold_seconds": 60,
            }),
        ];
        for item in items {
            let created = crowd.call(Method::POST, "/v1/items", item).await.context("could not create an item")?;
            ensure!(created["id"].is_string(), "could not create an item: {}", created["detail"]);
        }
        Ok(crowd)
    }

    /// Sends visitors in waves, and stops after [`Self::DURATION`].
    pub async fn shop(self) {
        let started = Instant::now();
        let mut visitors = JoinSet::new();
        let mut buyer = 0;
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while ticks.tick().await - started < Self::DURATION {
            while visitors.try_join_next().is_some() {}
            let seconds = started.elapsed().as_secs_f64();
            let wave = 1.0 + 0.45 * (seconds / 5.0).sin() + 0.2 * (seconds / 1.7).sin();
            let featured_rate = if started.elapsed() < COUNTDOWN { 0.0 } else { 260.0 };
            for (item, per_second) in [(Self::FEATURED_ITEM, featured_rate), ("ticket", 45.0), ("socks", 8.0)] {
                let arrivals = (per_second * wave * TICK.as_secs_f64() + random_range(0.0..1.0)) as usize;
                for _ in 0..arrivals.min(VISITORS_MAX - visitors.len()) {
                    buyer += 1;
                    visitors.spawn(self.clone().visit(item, buyer));
                }
            }
        }
        visitors.join_all().await;
    }

    /// Looks, orders, and then pays, cancels or lets the hold run out.
    async fn visit(self, item: &'static str, buyer: u32) -> Option<Value> {
        for _ in 0..random_range(1..=4) {
            self.call(Method::GET, &format!("/v1/sales/{item}"), Value::Null).await?;
        }
        let orders = format!("/v1/items/{item}/orders");
        let size = (item == Self::FEATURED_ITEM).then(|| SIZES[random_range(0..SIZES.len())].0);
        let order =
            self.call(Method::POST, &orders, json!({"buyer": format!("shopper-{buyer}"), "variant": size})).await?;
        let id = order["id"].as_str()?;
        let abandons_the_hold = random_bool(0.1);
        if abandons_the_hold {
            return None;
        }
        sleep(Duration::from_millis(random_range(1000..6000))).await;
        let verb = if random_bool(0.9) { "confirm" } else { "cancel" };
        self.call(Method::POST, &format!("{orders}/{id}/{verb}"), json!({})).await
    }

    async fn call(&self, method: Method, path: &str, body: Value) -> Option<Value> {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address))
            .header(AUTHORIZATION, format!("Bearer {}", self.admin_key.expose()))
            // Each buyer orders once, and keys are a buyer's own.
            .header("idempotency-key", "first")
            .body(if body.is_null() { Full::default() } else { body.to_string().into() });
        let response = self.connection.clone().send_request(request.ok()?).await.ok()?;
        serde_json::from_slice(&response.into_body().collect().await.ok()?.to_bytes()).ok()
    }
}
