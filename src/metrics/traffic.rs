//! An instance's last second, in a form that adds up across instances. Percentiles do not, so the
//! latencies are reported as a histogram.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

const LATENCY_MICROSECONDS_MAX: u64 = 60_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub orders_per_second: f64,
    pub views_per_second: f64,
    pub refusals_per_second: BTreeMap<String, f64>,
    /// How many orders took about so many microseconds.
    latencies: BTreeMap<u64, u64>,
}

impl Traffic {
    pub fn latency(&self, quantile: f64) -> Option<Duration> {
        let total: u64 = self.latencies.values().sum();
        let rank = quantile * total as f64;
        let mut seen = 0;
        for (microseconds, count) in &self.latencies {
            seen += count;
            if seen as f64 >= rank {
                return Some(Duration::from_micros(*microseconds));
            }
        }
        None
    }
}

impl<'a> Sum<&'a Self> for Traffic {
    fn sum<Parts: Iterator<Item = &'a Self>>(parts: Parts) -> Self {
        let mut total = Self::default();
        for part in parts {
            total.orders_per_second += part.orders_per_second;
            total.views_per_second += part.views_per_second;
            for (code, rate) in &part.refusals_per_second {
                *total.refusals_per_second.entry(code.clone()).or_default() += rate;
            }
            for (microseconds, count) in &part.latencies {
                *total.latencies.entry(*microseconds).or_default() += count;
            }
        }
        total
    }
}

/// What has happened since the last sample.
pub(super) struct TrafficTally {
    refusals: BTreeMap<&'static str, u64>,
    latencies: Histogram<u64>,
    /// Prometheus counts these anyway, so only its totals at the last sample are kept.
    orders_before: u64,
    views_before: u64,
}

impl Default for TrafficTally {
    fn default() -> Self {
        let latencies = Histogram::new_with_max(LATENCY_MICROSECONDS_MAX, 1).expect("the bounds are valid");
        Self { refusals: BTreeMap::new(), latencies, orders_before: 0, views_before: 0 }
    }
}

impl TrafficTally {
    pub fn refused(&mut self, code: &'static str) {
        *self.refusals.entry(code).or_default() += 1;
    }

    pub fn took(&mut self, took: Duration) {
        self.latencies.saturating_record(took.as_micros() as u64);
    }

    pub fn sample(&mut self, orders: u64, views: u64, elapsed: Duration) -> Traffic {
        let past = std::mem::replace(self, Self { orders_before: orders, views_before: views, ..Self::default() });
        let rate = |count: u64| count as f64 / elapsed.as_secs_f64();
        let buckets = past.latencies.iter_recorded();
        Traffic {
            orders_per_second: rate(orders - past.orders_before),
            views_per_second: rate(views - past.views_before),
            refusals_per_second: past.refusals.iter().map(|(code, count)| (code.to_string(), rate(*count))).collect(),
            latencies: buckets.map(|bucket| (bucket.value_iterated_to(), bucket.count_at_value())).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_add_up_and_a_busy_one_weighs_more() {
        let sample = |orders, milliseconds| {
            let mut tally = TrafficTally::default();
            (0..orders).for_each(|_| tally.took(Duration::from_millis(milliseconds)));
            tally.refused("sold_out");
            let traffic = tally.sample(orders, 10, Duration::from_secs(2));
            assert_eq!(tally.sample(orders, 10, Duration::from_secs(1)), Traffic::default());
            traffic
        };
        let total: Traffic = [sample(980, 4), sample(20, 128)].iter().sum();
        assert_eq!((total.orders_per_second, total.views_per_second), (500.0, 10.0));
        assert_eq!(total.refusals_per_second["sold_out"], 1.0);
        assert_eq!([0.5, 0.99].map(|quantile| total.latency(quantile).unwrap().as_millis()), [4, 131]);
        assert_eq!(Traffic::default().latency(0.5), None);
    }
}
