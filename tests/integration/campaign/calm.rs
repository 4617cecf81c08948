//! Spans in which nothing of an item's own is broken, so that its sales and expiries must be prompt.

use std::time::Duration;

use tokio::time::sleep;

use super::history::{Evidence, HOLD, HOLD_LAG_MAX, Time};
use super::{Campaign, ITEMS, STEADY_ITEMS};
use crate::support::Shop;

/// A steady item must sell within each such span.
const ISOLATION_SPAN: Duration = Duration::from_secs(1);

/// Returns once the holds of its first second have had their time.
pub async fn watch(campaign: &Campaign, shop: &Shop, items: &[usize], evidence: &mut [Evidence]) {
    // By then a broken store's requests have piled up.
    sleep(Duration::from_millis(200)).await;
    let began = campaign.now();
    let first_versions = versions(shop).await;
    sleep(ISOLATION_SPAN).await;
    let last_versions = versions(shop).await;
    sleep(HOLD + HOLD_LAG_MAX).await;

    let length = ISOLATION_SPAN.as_micros() as Time;
    for &item in items {
        if item < STEADY_ITEMS {
            let starts = (began..campaign.now() - length).step_by(length as usize);
            evidence[item].bystander.extend(starts.map(|start| start..start + length));
        } else {
            evidence[item].calm_versions.push(first_versions[item] + 1..=last_versions[item]);
        }
    }
}

async fn versions(shop: &Shop) -> Vec<i64> {
    let mut sessions = [shop.normal.session().await, shop.hot.session().await];
    let mut versions = vec![];
    for item in ITEMS {
        let sql = format!("SELECT coalesce(max(version), 0) FROM hotrow_items WHERE id = '{item}'");
        let [normal, hot] = &mut sessions;
        versions.push(normal.number(&sql).await.max(hot.number(&sql).await));
    }
    versions
}
