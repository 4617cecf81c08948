//! Every test that needs a database or a socket. `tests/run` starts the servers.

mod audit;
mod bad_input;
mod buyers;
mod catalogue;
mod feed;
mod front_door;
mod guides;
mod holds;
mod isolation;
mod lost_commits;
mod migrator;
mod move_faults;
mod move_model;
mod operations;
mod orders;
mod pages;
mod plans;
mod start_up;
mod store;
mod support;
