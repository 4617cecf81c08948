//! `config/alerts.yml` against what an instance really exports.

use serde_json::json;

use crate::support::{Engine, Shop, eventually};

#[tokio::test]
async fn every_metric_and_outcome_that_the_alerts_name_exists() {
    let (shop, api) = Shop::open(Engine::Postgres).await;
    api.create(json!({"id": "a", "stock": 1})).await;
    // A family is exported only once it has a series, so a commit has to be retried.
    let lock = shop.normal.lock_items("a").await;
    let (answer, ()) = tokio::join!(api.buy("a", "ann"), async {
        eventually("a retry", async || api.metric("retries_total").await > 0.0).await;
        drop(lock);
    });
    answer.expect("201");

    let rules = include_str!("../../config/alerts.yml");
    let metrics = api.get("/metrics").await;
    let words = rules.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let named: Vec<_> = words.filter(|word| word.starts_with("hotrow_")).collect();
    assert!(named.len() > 5);
    for name in named {
        assert!(metrics.text().lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{name}");
    }
    let outcomes = rules.split("outcome=~\"").skip(1).flat_map(|rest| rest.split('"').next().unwrap().split('|'));
    for outcome in outcomes {
        assert!(include_str!("../../docs/openapi.json").contains(&format!("\"{outcome}\"")), "{outcome}");
    }
}
