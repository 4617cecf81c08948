//! The Prometheus metrics. Labels come from the code or the configuration, never from a request, so
//! the number of series is bounded.

mod traffic;

use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeLabelSet, prometheus_text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub use traffic::Traffic;

use crate::domain::StoreName;
use traffic::TrafficTally;

/// The routes that [`Traffic`] is about.
pub const PLACE_ORDER: &str = "place_order";
const GET_SALE: &str = "get_sale";

type Labels<const COUNT: usize, Value = String> = [(&'static str, Value); COUNT];
type Histograms<Set> = Family<Set, Histogram, fn() -> Histogram>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    route: &'static str,
    outcome: &'static str,
}

pub struct Metrics {
    registry: Registry,
    tally: Mutex<TrafficTally>,
    requests: Family<RequestLabels, Counter>,
    latency: Histograms<Labels<1, &'static str>>,
    statements: Family<Labels<2>, Counter>,
    pool_waits: Histograms<Labels<1>>,
    store_up: Family<Labels<1>, Gauge>,
    retries: Family<Labels<1, &'static str>, Counter>,
    pub orders_placed: Counter,
    pub holds_expired: Counter,
    pub commits_overlapped: Counter,
    pub repeats_skipped: Counter,
    pub batch_size: Histogram,
    pub lanes: Gauge,
    pub queued: Gauge,
    pub lane_depth_max: Gauge,
    pub lane_panics: Counter,
    pub task_panics: Counter,
}

fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.000_25, 2.0, 16))
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("hotrow");
        macro_rules! register {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, Clone::clone(&metric));
                metric
            }};
        }
        Self {
            requests: register!("requests", "HTTP requests answered", Family::default()),
            latency: register!("request_seconds", "Time to answer", Histograms::new_with_constructor(seconds)),
            statements: register!("store_statements", "Statements sent", Family::default()),
            pool_waits: register!(
                "pool_wait_seconds",
                "Time to get a connection",
                Histograms::new_with_constructor(seconds)
            ),
            store_up: register!("store_up", "Whether the store answers and takes writes", Family::default()),
            retries: register!("retries", "Rounds of a lane that failed and were tried again", Family::default()),
            orders_placed: register!("orders_placed", "New orders committed", Counter::default()),
            holds_expired: register!("holds_expired", "Holds that this instance expired", Counter::default()),
            commits_overlapped: register!(
                "commits_overlapped",
                "Commits that began before the one ahead of them had ended",
                Counter::default()
            ),
            repeats_skipped: register!(
                "repeats_skipped",
                "Orders that a commit found to be stored already",
                Counter::default()
            ),
            batch_size: register!(
                "batch_size",
                "Writes in a commit",
                Histogram::new(exponential_buckets(1.0, 2.0, 12))
            ),
            lanes: register!("lanes", "Items that have a lane", Gauge::default()),
            queued: register!("queued_requests", "Requests in all lanes", Gauge::default()),
            lane_depth_max: register!("lane_depth_max", "Requests waiting in the deepest lane", Gauge::default()),
            lane_panics: register!("lane_panics", "Rounds of a lane that ended in a bug", Counter::default()),
            task_panics: register!(
                "task_panics",
                "Background tasks that met a bug and started again",
                Counter::default()
            ),
            registry,
            tally: Mutex::default(),
        }
    }
}

impl Metrics {
    pub fn answered(&self, route: &'static str, outcome: &'static str, took: Duration) {
        self.requests.get_or_create(&RequestLabels { route, outcome }).inc();
        self.latency.get_or_create(&[("route", route)]).observe(took.as_secs_f64());
        if route == PLACE_ORDER {
            self.tally.lock().took(took);
        }
    }

    /// An order, alone or in a batch, was not placed.
    pub fn refused(&self, code: &'static str) {
        self.tally.lock().refused(code);
    }

    /// The traffic since the last call, which was `elapsed` ago. One caller at a time.
    pub fn sample(&self, elapsed: Duration) -> Traffic {
        let served =
            |outcome| self.requests.get(&RequestLabels { route: GET_SALE, outcome }).map_or(0, |count| count.get());
        let views = served("ok") + served("not_modified");
        self.tally.lock().sample(self.orders_placed.get(), views, elapsed)
    }

    pub fn retried(&self, cause: &'static str) {
        self.retries.get_or_create(&[("cause", cause)]).inc();
    }

    pub fn statements(&self, store: &StoreName, statement: &str) -> Counter {
        self.statements.get_or_create_owned(&[("store", store.to_string()), ("statement", statement.into())])
    }

    pub fn pool_waits(&self, store: &StoreName) -> Histogram {
        self.pool_waits.get_or_create_owned(&[("store", store.to_string())])
    }

    pub fn store_up(&self, store: &StoreName) -> Gauge {
        self.store_up.get_or_create_owned(&[("store", store.to_string())])
    }

    /// In Prometheus's text format.
    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry).expect("writing to a string cannot fail");
        text
    }
}
