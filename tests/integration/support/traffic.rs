//! Clients that keep buying, confirming and restocking, and keep a log of their answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Client, eventually};

const CLIENTS_PER_INSTANCE: usize = 3;

pub struct BackgroundSale {
    item: String,
    log: Arc<Mutex<AnswerLog>>,
    stop: CancellationToken,
    clients: JoinSet<()>,
}

#[derive(Default)]
struct AnswerLog {
    /// The status of each order, by id.
    orders: BTreeMap<String, String>,
    /// Answers of 503, after each of which the client tried again.
    failures: Vec<String>,
}

impl BackgroundSale {
    /// The item needs ample stock and long holds.
    pub fn start(item: &str, instances: &[&Client]) -> Self {
        let log = Arc::<Mutex<AnswerLog>>::default();
        let stop = CancellationToken::new();
        let mut clients = JoinSet::new();
        for api in instances.repeat(CLIENTS_PER_INSTANCE) {
            clients.spawn(shop(api.clone(), item.into(), log.clone(), stop.clone()));
        }
        Self { item: item.into(), log, stop, clients }
    }

    pub async fn await_sales(&self) {
        let before = self.log.lock().orders.len();
        eventually("the item sells", async || self.log.lock().orders.len() > before + 2 * CLIENTS_PER_INSTANCE).await;
    }

    /// Checks that the orders stored are exactly those acknowledged, and returns the failed requests.
    pub async fn finish(self, api: &Client) -> Vec<String> {
        self.stop.cancel();
        self.clients.join_all().await;
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        let ours =
            api.orders(&self.item).await.into_iter().filter(|order| text(&order["buyer"]).starts_with("traffic"));
        let stored: BTreeMap<_, _> = ours.map(|order| (text(&order["id"]), text(&order["status"]))).collect();
        let log = std::mem::take(&mut *self.log.lock());
        assert!(log.orders == stored, "{} acknowledged and {} stored orders differ", log.orders.len(), stored.len());
        log.failures
    }
}

async fn shop(api: Client, item: String, log: Arc<Mutex<AnswerLog>>, stop: CancellationToken) {
    let client = rand::random::<u32>();
    for round in (0..).take_while(|_| !stop.is_cancelled()) {
        let buyer = format!("traffic{client}-{round}");
        let mut order = String::new();
        // Each third order is confirmed, and each tenth is followed by a restock.
        for (step, _) in
            ["buy", "confirm", "restock"].into_iter().zip([1, 3, 10]).filter(|(_, every)| round % every == 0)
        {
            let answer = loop {
                let answer = match step {
                    "buy" => api.buy(&item, &buyer).await,
                    "confirm" => api.change(&item, &order, "confirm").await,
                    _ => api.adjust(&item, &buyer, json!({"delta": 1})).await,
                };
                if answer.status != 503 {
                    break answer;
                }
                log.lock().failures.push(answer.outcome());
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            };
            assert!(answer.status < 300, "{}", answer.text());
            if let Some(status) = answer["status"].as_str() {
                order = answer.id();
                log.lock().orders.insert(order.clone(), status.into());
            }
        }
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
}
