//! One file for each subcommand of `hotrow`.

pub mod audit;
mod demo;
pub mod items;
pub mod schema;
pub mod serve;
pub mod token;
