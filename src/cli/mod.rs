//! One file for each subcommand of `hotrow`.

pub mod audit;
pub mod items;
pub mod schema;
pub mod serve;
