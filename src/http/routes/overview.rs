//! What the console shows: the sum of all instances' reports, and the stock of the items in them.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::{join_all, join3};
use hyper::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::{ItemId, StoreName};
use crate::http::wire::item::ItemView;
use crate::http::wire::output;
use crate::http::{Api, Result};
use crate::metrics::Traffic;
use crate::migrator::{MoveStatus, hottest};
use crate::store::{self, Heat, InstanceReport, REPORT_EVERY, Store, Wanted};

const ITEMS_MAX: usize = 10;
/// The console matters most during an outage, so it does without what a store is slow to tell.
const READ_TIMEOUT: Duration = Duration::from_millis(700);
/// An instance that is silent for longer has missed a report, and its figures no longer count.
const LATE_AFTER: Duration = REPORT_EVERY.saturating_add(Duration::from_millis(1500));

#[derive(Serialize, ToSchema)]
struct Overview<'a> {
    orders_per_second: f64,
    views_per_second: f64,
    /// Orders that were not placed, by their problem's `code`.
    refusals_per_second: &'a BTreeMap<String, f64>,
    /// Of single orders. Null if there were none.
    latency_seconds: Option<LatencyView>,
    /// The busiest first. Idle items fill the list up to ten.
    items: Vec<HotItem<'a>>,
    stores: Vec<StoreHealth<'a>>,
    instances: Vec<InstanceHealth<'a>>,
    /// As in `hotspot-migrator status --json`. Null if a store did not answer.
    #[schema(value_type = Option<Vec<Object>>)]
    moves: Option<Vec<MoveStatus>>,
    /// True if `normal`, where instances report, did not answer. The figures are then this instance's alone.
    partial: bool,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Latency)]
struct LatencyView {
    p50: f64,
    p99: f64,
}

#[derive(Serialize, ToSchema)]
struct HotItem<'a> {
    id: &'a ItemId,
    /// Null if its store did not answer.
    item: Option<ItemView<'a>>,
    #[serde(flatten)]
    load: Load,
}

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
struct Load {
    requests_per_second: f64,
    lane_depth: usize,
    /// Writes in a commit, on average, at the instance with the largest. Null if there was no commit.
    batch_size: Option<f64>,
}

#[derive(Serialize, ToSchema)]
struct StoreHealth<'a> {
    name: &'a StoreName,
    engine: String,
    /// False if any instance cannot reach it, or finds it out of space.
    up: bool,
}

#[derive(Serialize, ToSchema)]
struct InstanceHealth<'a> {
    listen: &'a str,
    late: bool,
}

/// Read the deployment's last second
///
/// The console's data, summed over all instances. Needs the admin key.
#[utoipa::path(get, path = "/v1/overview", operation_id = "overview",
    responses((status = 200, description = "The overview", body = Overview)))]
pub async fn get(api: &Api) -> Result {
    let normal = api.stores.normal();
    let (reports, first_items, moves) = join3(
        if_in_time(normal.registry().reports()),
        if_in_time(normal.items().page(None, ITEMS_MAX)),
        if_in_time(MoveStatus::all(&api.stores)),
    )
    .await;
    let partial = reports.is_none();
    let mut reports = reports.unwrap_or_else(|| vec![(api.reporter.latest(), Duration::ZERO)]);
    reports.sort_by(|(left, _), (right, _)| left.listen.cmp(&right.listen));
    let current: Vec<&InstanceReport> =
        reports.iter().filter(|(_, age)| *age < LATE_AFTER).map(|(report, _)| report).collect();

    let traffic: Traffic = current.iter().map(|report| &report.traffic).sum();
    let loads = busiest(hottest(&reports), first_items.unwrap_or_default());
    let details = Wanted::details();
    let owners = join_all(loads.iter().map(|(item, _)| if_in_time(api.stores.read(item, &details)))).await;
    let items = loads.iter().zip(&owners).map(|((id, load), owned)| HotItem {
        id,
        item: owned.as_ref().and_then(Option::as_ref).map(ItemView::of),
        load: *load,
    });
    let instances =
        reports.iter().map(|(report, age)| InstanceHealth { listen: &report.listen, late: *age >= LATE_AFTER });
    let latency = traffic.latency(0.5).zip(traffic.latency(0.99));
    let overview = Overview {
        orders_per_second: traffic.orders_per_second,
        views_per_second: traffic.views_per_second,
        refusals_per_second: &traffic.refusals_per_second,
        latency_seconds: latency.map(|(p50, p99)| LatencyView { p50: p50.as_secs_f64(), p99: p99.as_secs_f64() }),
        items: items.collect(),
        stores: api.stores.all().iter().map(|store| health(store, &current)).collect(),
        instances: instances.collect(),
        moves,
        partial,
    };
    Ok(output::json(StatusCode::OK, &overview))
}

async fn if_in_time<T>(read: impl Future<Output = store::Result<T>>) -> Option<T> {
    tokio::time::timeout(READ_TIMEOUT, read).await.ok()?.ok()
}

fn busiest(hottest: Vec<Heat>, idle: Vec<ItemId>) -> Vec<(ItemId, Load)> {
    let mut loads: BTreeMap<_, _> = idle.into_iter().map(|item| (item, Load::default())).collect();
    for Heat { item, requests_per_second, lane_depth, batch_size, .. } in hottest {
        let batch_size = if batch_size > 0.0 { Some(batch_size) } else { None };
        loads.insert(item, Load { requests_per_second, lane_depth, batch_size });
    }
    let mut loads = Vec::from_iter(loads);
    // A lane that is stuck has no new requests, and must not drop off the list.
    let weight = |load: &Load| load.requests_per_second + load.lane_depth as f64;
    loads.sort_by(|(_, left), (_, right)| weight(right).total_cmp(&weight(left)));
    loads.truncate(ITEMS_MAX);
    loads
}

fn health<'a>(store: &'a Store, reports: &[&InstanceReport]) -> StoreHealth<'a> {
    let down_elsewhere = reports.iter().any(|report| report.stores_down.contains(store.name()));
    StoreHealth { name: store.name(), engine: store.dialect().to_string(), up: store.is_up() && !down_elsewhere }
}
