//! A rate limit for each of any number of clients, in bounded memory.

use std::hash::Hash;
use std::num::NonZeroU32;

use governor::clock::{Clock, MonotonicClock};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::StateStore;
use governor::{Quota, RateLimiter};
use hyper::header::RETRY_AFTER;
use quick_cache::sync::{Cache, EntryAction, EntryResult};
use serde::Deserialize;

use crate::http::Result;
use crate::http::wire::problem::{Code, Problem};

const CLIENTS_MAX: usize = 100_000;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub per_second: NonZeroU32,
    pub burst: NonZeroU32,
}

impl From<Rate> for Quota {
    fn from(rate: Rate) -> Self {
        Self::per_second(rate.per_second).allow_burst(rate.burst)
    }
}

pub struct Limiter<Client: Clone + Eq + Hash> {
    rates: RateLimiter<Client, RecentClients<Client>, MonotonicClock, NoOpMiddleware<std::time::Instant>>,
    refusal: &'static str,
}

impl<Client: Clone + Eq + Hash> Limiter<Client> {
    pub fn new(quota: impl Into<Quota>, refusal: &'static str) -> Self {
        Self { rates: RateLimiter::new(quota.into(), RecentClients(Cache::new(CLIENTS_MAX)), MonotonicClock), refusal }
    }

    pub fn check(&self, client: &Client) -> Result<()> {
        self.rates.check_key(client).map_err(|not_until| {
            let seconds = not_until.wait_time_from(MonotonicClock.now()).as_secs() + 1;
            Problem::new(Code::RateLimited, self.refusal).with_header(RETRY_AFTER, seconds.into())
        })
    }
}

/// governor's own maps grow with every new client. This one forgets those who came once, and keeps
/// those who keep coming, who are the ones to limit.
struct RecentClients<Client>(Cache<Client, Nanos>);

impl<Client: Clone + Eq + Hash> StateStore for RecentClients<Client> {
    type Key = Client;

    fn measure_and_replace<T, F, E>(&self, client: &Client, decide: F) -> std::result::Result<T, E>
    where
        F: Fn(Option<Nanos>) -> std::result::Result<(T, Nanos), E>,
    {
        let update = |_: &Client, state: &mut Nanos| {
            EntryAction::Retain(decide(Some(*state)).map(|(allowed, next)| {
                *state = next;
                allowed
            }))
        };
        match self.0.entry(client, None, update) {
            EntryResult::Retained(decision) => decision,
            EntryResult::Vacant(place) => decide(None).map(|(allowed, first)| {
                _ = place.insert(first);
                allowed
            }),
            _ => unreachable!("the entry is retained, and there is no time-out"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_new_clients_neither_grows_the_table_nor_frees_a_persistent_one() {
        let limiter = Limiter::new(Quota::per_hour(NonZeroU32::MIN), "too many");
        assert!(limiter.check(&0).is_ok());
        for newcomer in 1..3 * CLIENTS_MAX {
            assert!(limiter.check(&newcomer).is_ok());
            assert!(newcomer % 100 != 1 || limiter.check(&0).is_err());
        }
        assert!(limiter.rates.into_state_store().0.len() <= CLIENTS_MAX);
    }
}
