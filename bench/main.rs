//! `hotrow-bench`: measures hotrow, alone or beside the designs that it replaces.
//!
//! A module imports only from those above it in this list:
//!
//! - [`blocking`], [`terminal`] and [`wire`] wait for futures, show progress, and write and parse HTTP.
//! - [`cpu`] reads the CPU time of processes.
//! - [`items`] describes what is on sale, and [`database`] talks to PostgreSQL and MySQL.
//! - [`load`] generates requests and counts their answers.
//! - [`reconcile`] compares those answers with what was stored.
//! - [`api`] calls hotrow outside the measurement.
//! - [`peers`] are the other designs.
//! - [`case`] names what can be measured, and [`sample`] holds what one trial of a case measured.
//! - [`contenders`] starts hotrow or a peer on scratch tables.
//! - [`workloads`] runs one trial against a contender.
//! - [`report`] turns samples into tables, JSON, HTML and plots.
//! - [`sale`] is the `run` command, and [`compare`] is the `compare` command.
//!
//! The harness is synchronous, so that dropping a value can stop a process or drop a schema.

mod api;
mod blocking;
mod case;
mod compare;
mod connection;
mod contenders;
mod cpu;
mod database;
mod items;
mod load;
mod peers;
mod reconcile;
mod report;
mod sale;
mod sample;
mod terminal;
mod wire;
mod workloads;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::blocking::block_on;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures hotrow, and checks that every acknowledged order is stored.
///
/// Exits 0 if all checks hold, 1 if one does not, and 2 if it could not run. A missed speed target is no failure.
#[derive(Parser)]
#[command(name = "hotrow-bench", version)]
enum BenchCommand {
    /// Run a sale against a hotrow that is already serving
    Run(sale::SaleOptions),
    /// Start hotrow and its peers on scratch tables, and measure them side by side
    Compare(Box<compare::CompareOptions>),
    #[command(hide = true)]
    Peer(peers::PeerOptions),
}

fn main() -> ExitCode {
    match run(BenchCommand::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            terminal::clear_progress();
            eprintln!("hotrow-bench: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Returns whether all checks held.
fn run(command: BenchCommand) -> Result<bool> {
    let runtime = tokio::runtime::Runtime::new()?;
    let _entered = runtime.enter();
    rlimit::increase_nofile_limit(u64::MAX)?;
    match command {
        BenchCommand::Run(options) => options.output.publish(|| sale::run(&options)),
        BenchCommand::Compare(options) => {
            terminal::catch_interrupts()?;
            options.output.publish(|| compare::run(&options))
        }
        BenchCommand::Peer(options) => block_on(peers::serve(options)).map(|()| true),
    }
}
