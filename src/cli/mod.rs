//! One file for each subcommand of `hotrow`.

pub mod audit;
pub mod schema;
pub mod serve;
