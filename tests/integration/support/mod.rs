//! Scratch databases, running instances, an HTTP client and a faulty network.

mod browser;
mod buyer;
mod client;
mod database;
mod proxy;
mod servers;
mod shop;
mod traffic;

use std::time::Duration;

use serde_json::Value;

pub use browser::{Browser, ENTER};
pub use buyer::{public_item, solve, token};
pub use client::{ADMIN_KEY, API_KEY, ApiAnswer, Client, TOKEN_SECRET, item_path, tally};
pub use database::{Database, Engine, Session};
pub use proxy::{Cut, LinkState, Proxy};
pub use servers::Servers;
pub use shop::{Instance, Output, Shop, signal};
pub use traffic::BackgroundSale;

/// Runs each `async fn(Engine)` as three tests, named `postgres::`, `mysql::` and `sqlite::`.
macro_rules! on_every_engine {
    ($($test:ident),+ $(,)?) => {
        $crate::support::on_engines!(postgres Postgres, mysql Mysql, sqlite Sqlite; [$($test),+]);
    };
}

macro_rules! on_engines {
    ($($module:ident $engine:ident),+; $tests:tt) => {
        $($crate::support::on_engines!(@one $module $engine $tests);)+
    };
    (@one $module:ident $engine:ident [$($test:ident),+ $(,)?]) => {
        mod $module {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $test() {
                super::$test($crate::support::Engine::$engine).await
            }
        )+}
    };
}

pub(crate) use {on_engines, on_every_engine};

/// The limit is generous: it ends a test that would hang, and measures nothing.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = tokio::time::Instant::now() + Duration::from_secs(30);
    while !condition().await {
        assert!(tokio::time::Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub fn from_now(seconds: i64) -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds)).to_string()
}

/// Whether `now` says all that `then` says. It may have more fields.
pub fn covers(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| covers(&now[name], field)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| covers(now, then))
        }
        _ => now == then,
    }
}

#[track_caller]
pub fn assert_covers(answer: &Value, fields: Value) {
    assert!(covers(answer, &fields), "{answer} lacks some of {fields}");
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
