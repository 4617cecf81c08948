//! The `hotrow` program.

mod cli;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use hotrow::config::ConfigOption;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Sells one very hot item at full speed on stock PostgreSQL and MySQL, and never oversells.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    config: ConfigOption,
    #[command(subcommand)]
    command: HotrowCommand,
}

#[derive(Subcommand)]
enum HotrowCommand {
    /// Run the order service
    Serve(cli::serve::Serve),
    /// Recompute counters, limits and ledgers from the stored rows
    ///
    /// Safe during a sale. Exits 0 if the data keeps every promise, 1 if it does not, and 2 if it could
    /// not be checked.
    Audit(cli::audit::AuditCommand),
    /// Import or export the catalogue as CSV
    #[command(subcommand)]
    Items(cli::items::ItemsCommand),
    /// Export orders as CSV
    #[command(subcommand)]
    Orders(cli::orders::OrdersCommand),
    /// Apply or print the schema migrations
    #[command(subcommand)]
    Schema(cli::schema::Schema),
    /// Print a buyer token, for trying things out
    Token(cli::token::Token),
}

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { config, command } = Arguments::parse();
    let result = match command {
        HotrowCommand::Serve(serve) => serve.run(&config).await,
        HotrowCommand::Audit(audit) => audit.run(&config).await,
        HotrowCommand::Items(items) => items.run(&config).await,
        HotrowCommand::Orders(orders) => orders.run(&config).await,
        HotrowCommand::Schema(schema) => schema.run(&config).await,
        HotrowCommand::Token(token) => token.run(&config),
    };
    hotrow::terminal::exit_code(result)
}
