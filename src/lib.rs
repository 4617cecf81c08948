//! Sells one very hot item at full speed on stock PostgreSQL and MySQL, and never oversells.
//!
//! Imports run one way, down this list:
//!
//! - [`service`] and [`config`] put an instance together. [`catalogue`] imports items, and exports items and orders.
//! - [`http`] turns requests into commands, and answers into responses.
//! - [`instance`] leases order ids, reports, probes the stores and sweeps for due holds.
//! - [`queue`] gives each item a lane, and takes all that waits in it through one round.
//! - [`migrator`] moves items between stores.
//! - [`store`] reads snapshots and commits batches, and finds the database that owns an item.
//! - [`domain`] decides. It has no I/O.
//!
//! `docs/architecture.md` explains the promises and how each is kept.

pub mod catalogue;
pub mod config;
pub mod domain;
#[cfg(test)]
mod fuzz;
pub mod http;
pub mod instance;
pub mod logging;
pub mod metrics;
pub mod migrator;
pub mod queue;
pub mod service;
pub mod store;
pub mod terminal;
