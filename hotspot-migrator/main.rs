//! The `hotspot-migrator` program.

mod moving;
mod status;
mod top;
mod verify;
mod watch;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use hotrow::config::ConfigOption;
use hotrow::domain::ItemId;
use hotrow::store::{Stores, Wanted};
use hotrow::terminal::{exit_code, print};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Moves hotrow's items between stores while they sell.
///
/// Exits 0 when done, 1 when it refuses or finds something wrong, 2 when a store or the configuration
/// keeps it from working, and 130 when interrupted.
#[derive(Parser)]
#[command(name = "hotspot-migrator", version)]
struct MigratorArguments {
    #[command(flatten)]
    config: ConfigOption,
    /// Print results as JSON, one object to a line
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: MigratorCommand,
}

#[derive(Subcommand)]
enum MigratorCommand {
    /// Move items with their orders, adjustments and ledger. Running it again resumes
    Move(moving::MoveItems),
    /// Revoke an item's move, and remove what it has copied
    Abort(moving::AbortMove),
    /// Show the items outside `normal` and the moves in flight. Exits 1 if one is stuck
    Status,
    /// Check that items have exactly one owner and complete rows
    Verify(verify::Verify),
    /// Show the hottest items across all instances
    Top(top::Top),
    /// Promote items that turn hot or are about to go on sale, and demote those that have cooled
    Watch(watch::Watch),
    /// Keep `watch` from moving these items
    Pin {
        #[arg(required = true, value_name = "ITEM")]
        items: Vec<ItemId>,
    },
    /// Let `watch` move these items again
    Unpin {
        #[arg(required = true, value_name = "ITEM")]
        items: Vec<ItemId>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[tokio::main]
async fn main() -> ExitCode {
    exit_code(run(MigratorArguments::parse()).await)
}

async fn run(MigratorArguments { config, json, command }: MigratorArguments) -> anyhow::Result<ExitCode> {
    let stores = async || {
        let config = config.load()?;
        config.log.install();
        anyhow::Ok(config.open_stores().await?)
    };
    match command {
        MigratorCommand::Move(command) => command.run(stores().await?, json).await,
        MigratorCommand::Abort(command) => command.run(stores().await?, json).await,
        MigratorCommand::Status => status::run(&*stores().await?, json).await,
        MigratorCommand::Verify(command) => command.run(&*stores().await?, json).await,
        MigratorCommand::Top(command) => command.run(&*stores().await?, json).await,
        MigratorCommand::Watch(command) => command.run(stores().await?, json).await,
        MigratorCommand::Pin { items } => pin(stores().await?, &items, true).await,
        MigratorCommand::Unpin { items } => pin(stores().await?, &items, false).await,
        MigratorCommand::Completions { shell } => {
            let mut script = vec![];
            clap_complete::generate(shell, &mut MigratorArguments::command(), "hotspot-migrator", &mut script);
            print(String::from_utf8(script)?)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

async fn pin(stores: Arc<Stores>, items: &[ItemId], pinned: bool) -> anyhow::Result<ExitCode> {
    for (item, row) in items.iter().zip(stores.read_each(items, &Wanted::item()).await?) {
        if row.is_none() {
            eprintln!("error: {item}: there is no such item");
            return Ok(ExitCode::FAILURE);
        }
    }
    for item in items {
        stores.normal().registry().set_pinned(item, pinned).await.context("store `normal`")?;
    }
    Ok(ExitCode::SUCCESS)
}
