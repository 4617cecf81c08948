//! Whole lives of an item with variants, under the faults: it is created, sold, refunded, paused, moved and deleted,
//! and then its id is used again. One client sends each request until it has an answer, so a model knows every answer.

use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::{Campaign, INSTANCES, STORES};
use crate::support::{ApiAnswer, Client, Output, Shop, assert_covers};

const STEPS: usize = 30;
const BUYERS: usize = 5;
const LIMIT: i64 = 4;
const CAPACITY: i64 = 9;
/// The last variant has only the capacity.
const STOCKS: [Option<i64>; 3] = [Some(2), Some(4), None];
/// It ends a test that would hang.
const TRIES_MAX: usize = 3000;

/// By variant.
type Units = [i64; STOCKS.len()];

struct Sold {
    id: String,
    buyer: usize,
    kept: Units,
}

struct Season<'a> {
    campaign: &'a Campaign,
    item: &'a str,
    random: &'a mut StdRng,
    capacity: i64,
    stocks: [Option<i64>; STOCKS.len()],
    is_paused: bool,
    orders: Vec<Sold>,
}

pub async fn run(campaign: &Campaign, shop: &Shop, item: &str, mut random: StdRng) {
    for seasons in 1.. {
        let random = &mut random;
        let season =
            Season { campaign, item, random, capacity: CAPACITY, stocks: STOCKS, is_paused: false, orders: vec![] };
        season.live(shop).await;
        if campaign.has_had_enough() {
            return println!("{item} was created, sold and deleted {seasons} times.");
        }
    }
}

pub async fn assert_nothing_is_left(shop: &Shop) {
    for database in [&shop.normal, &shop.hot] {
        for table in ["variants", "orders", "standings", "ledger", "adjustments"] {
            let kept = "SELECT number FROM hotrow_items WHERE id NOT LIKE 'season%'";
            let left =
                database.number(&format!("SELECT count(*) FROM hotrow_{table} WHERE item NOT IN ({kept})")).await;
            assert_eq!(left, 0, "deleted items have {table}");
        }
    }
}

impl Season<'_> {
    async fn live(mut self, shop: &Shop) {
        let variants: Value =
            (0..).zip(STOCKS).map(|(id, stock)| json!({"id": format!("{id}"), "stock": stock})).collect();
        let store = self.random.random_range(0..STORES.len());
        let item = json!({
            "id": self.item, "store": STORES[store], "stock": CAPACITY, "per_buyer_limit": LIMIT, "variants": variants
        });
        let (created, was_in_doubt) = self.send("POST", "/v1/items", "", &item).await;
        assert!(created.status == 201 || (was_in_doubt && created.outcome() == "item_exists"), "{}", created.text());

        let mut migrator = None;
        // The move may be at any of its steps when the deletion comes.
        let moves_at = self.random.random_range(0..STEPS);
        for step in 0..STEPS {
            if step == moves_at {
                let mut command = shop.command(&self.campaign.size.program("hotspot-migrator"));
                command.args(["move", self.item, "--to", STORES[1 - store]]);
                migrator = Some(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
            }
            let key = step.to_string();
            match self.random.random_range(0..10) {
                0..6 => self.order(&key).await,
                6..9 => self.refund(&key).await,
                _ => self.pause_or_resume().await,
            }
        }
        self.check_counters().await;
        if self.random.random() {
            drop(migrator.take());
            // Status 2 is a store that is down.
            let audit =
                Output::of(shop.command(&self.campaign.size.program("hotrow")).args(["audit", self.item])).await;
            assert_ne!(audit.code, Some(1), "{audit:?}");
        }
        let (deleted, was_in_doubt) = self.send("DELETE", &self.path("?with_orders=true"), "", &json!({})).await;
        assert!(deleted.status == 204 || (was_in_doubt && deleted.status == 404), "{}", deleted.text());
    }

    async fn order(&mut self, key: &str) {
        let buyer = self.random.random_range(0..BUYERS);
        let mut wanted = Units::default();
        let mut lines = vec![];
        for _ in 0..self.random.random_range(1..=3) {
            let variant = self.random.random_range(0..STOCKS.len());
            wanted[variant] += 1;
            lines.push(json!({"variant": variant.to_string()}));
        }
        let body = json!({"buyer": buyer.to_string(), "lines": lines});
        let (answer, _) = self.send("POST", &self.path("/orders"), key, &body).await;

        let units = lines.len() as i64;
        let held: i64 = self.orders.iter().filter(|order| order.buyer == buyer).flat_map(|order| order.kept).sum();
        let lacks_a_variant =
            self.stocks.iter().zip(wanted).any(|(stock, units)| stock.is_some_and(|left| left < units));
        if self.is_paused {
            answer.expect("paused");
        } else if held + units > LIMIT {
            answer.expect("limit_reached");
        } else if lacks_a_variant || self.capacity < units {
            assert!(["sold_out", "insufficient_stock"].contains(&answer.outcome().as_str()), "{}", answer.text());
        } else {
            self.orders.push(Sold { id: answer.expect("201").id(), buyer, kept: wanted });
            for (variant, units) in wanted.into_iter().enumerate() {
                self.add_stock(variant, -units);
            }
        }
    }

    /// Of one unit.
    async fn refund(&mut self, key: &str) {
        if self.orders.is_empty() {
            return;
        }
        let order = self.random.random_range(0..self.orders.len());
        let variant = self.random.random_range(0..STOCKS.len());
        let restock: bool = self.random.random();
        let path = self.path(&format!("/orders/{}/refund", self.orders[order].id));
        let body = json!({"lines": [{"variant": variant.to_string()}], "restock": restock});
        let (answer, _) = self.send("POST", &path, key, &body).await;
        if self.orders[order].kept[variant] == 0 {
            return assert!(["too_many_refunded", "invalid_request"].contains(&answer.outcome().as_str()));
        }
        answer.expect("200");
        self.orders[order].kept[variant] -= 1;
        if restock {
            self.add_stock(variant, 1);
        }
    }

    async fn pause_or_resume(&mut self) {
        self.is_paused = !self.is_paused;
        self.send("PATCH", &self.path(""), "", &json!({"paused": self.is_paused})).await.0.expect("200");
    }

    fn add_stock(&mut self, variant: usize, units: i64) {
        self.capacity += units;
        self.stocks[variant] = self.stocks[variant].map(|stock| stock + units);
    }

    async fn check_counters(&mut self) {
        let (item, _) = self.send("GET", &self.path(""), "", &json!({})).await;
        let sold = |variant: usize| self.orders.iter().map(|order| order.kept[variant]).sum::<i64>();
        let variants: Value = (0..)
            .zip(self.stocks)
            .map(|(variant, stock)| json!({"own_available": stock, "sold": sold(variant)}))
            .collect();
        assert_covers(&item.json, json!({"own_available": self.capacity, "variants": variants}));
    }

    fn path(&self, rest: &str) -> String {
        format!("/v1/items/{}{rest}", self.item)
    }

    /// Tries any instance until one gives a final answer. Also returns whether an earlier try may have written.
    async fn send(&mut self, method: &str, path: &str, key: &str, body: &Value) -> (ApiAnswer, bool) {
        let mut was_in_doubt = false;
        for _ in 0..TRIES_MAX {
            let address = self.campaign.addresses.lock()[self.random.random_range(0..INSTANCES)];
            if let Some(address) = address {
                self.campaign.requests.fetch_add(1, Relaxed);
                let client = Client::new(address, false);
                match client.try_send(method, path, &[("idempotency-key", key)], body.to_string()).await {
                    Some(answer) if answer.status != 503 => return (answer, was_in_doubt),
                    Some(answer) if answer.outcome() != "outcome_unknown" => {}
                    _ => was_in_doubt = true,
                }
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        panic!("no final answer to {method} {path}");
    }
}
