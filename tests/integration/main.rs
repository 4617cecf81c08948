//! Every test that needs a database or a socket. `tests/run` starts the servers.

mod audit;
mod bad_input;
mod feed;
mod holds;
mod isolation;
mod lost_commits;
mod operations;
mod orders;
mod start_up;
mod store;
mod support;
