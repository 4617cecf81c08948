//! One file for each subcommand of `hotrow`. `demo` is part of `serve`.

pub mod audit;
mod demo;
pub mod items;
pub mod orders;
pub mod schema;
pub mod serve;
pub mod token;
