//! `hotrow-bench`: measures hotrow, alone or beside the designs that it replaces.
//!
//! - [`sale`] is the `run` command and [`compare`] the other: a plan of cases, each tried several times.
//! - A trial starts a [`shop`], which is hotrow or one of the [`peers`], on scratch space in the [`database`].
//! - One of the [`workloads`] sends it [`load`], and ends with [`reconcile`].
//! - [`report`] turns the samples into tables, JSON, HTML and plots.
//!
//! The harness is synchronous, so that dropping a value can stop a process or drop a schema.

mod api;
mod compare;
mod database;
mod items;
mod load;
mod peers;
mod reconcile;
mod report;
mod sale;
mod shop;
mod terminal;
mod workloads;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures hotrow, and checks that every acknowledged order is stored.
///
/// Exits 0 if all checks hold, 1 if one does not, and 2 if it could not run. A missed speed target is no failure.
#[derive(Parser)]
#[command(name = "hotrow-bench", version)]
enum Command {
    /// Run a sale against a hotrow that is already serving
    Run(sale::Options),
    /// Start hotrow and its peers on scratch tables, and measure them side by side
    Compare(Box<compare::Options>),
    #[command(hide = true)]
    Peer(peers::Options),
}

fn main() -> ExitCode {
    match run(Command::parse()) {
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
fn run(command: Command) -> Result<bool> {
    let runtime = tokio::runtime::Runtime::new()?;
    let _entered = runtime.enter();
    rlimit::increase_nofile_limit(u64::MAX)?;
    match command {
        Command::Run(options) => options.output.publish(|| sale::run(&options)),
        Command::Compare(options) => {
            terminal::catch_interrupts()?;
            options.output.publish(|| compare::run(&options))
        }
        Command::Peer(options) => block_on(peers::serve(options)).map(|()| true),
    }
}

/// Waits for a driver's future, on the main thread.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Handle::current().block_on(future)
}
