//! Every test that needs a database or a socket. `tests/run` starts the servers.

mod alerts;
mod audit;
mod bad_input;
mod buyers;
mod catalogue;
mod connections;
mod feed;
mod fixtures;
mod front_door;
mod grants;
mod guides;
mod holds;
mod imports;
mod isolation;
mod lost_commits;
mod migrator;
mod move_faults;
mod move_model;
mod operations;
mod orders;
mod pages;
mod plans;
mod replication;
mod start_up;
mod store;
mod support;
