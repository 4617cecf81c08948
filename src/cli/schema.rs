//! `hotrow schema`

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;
use hotrow::config::ConfigOption;
use hotrow::domain::StoreName;
use hotrow::metrics::Metrics;
use hotrow::store::{Dialect, Migrate, NORMAL, SCHEMA_VERSION, Stores, migration_script};
use hotrow::terminal::print;

#[derive(clap::Subcommand)]
pub enum Schema {
    /// Apply the pending migrations to every store
    Apply,
    /// Print the migrations as SQL for psql, mysql or sqlite3, without connecting to anything
    Print {
        /// Print for this store only. `normal` gets indexes that would slow a hot store down
        #[arg(long)]
        store: Option<StoreName>,
        /// Print for this engine, with no configuration: postgres, mysql or sqlite. The store is `normal` unless named
        #[arg(long)]
        dialect: Option<Dialect>,
        /// Leave out what a store at this schema version already has
        #[arg(long, value_name = "VERSION", default_value_t = 0, value_parser = 0..=SCHEMA_VERSION)]
        after: i64,
    },
}

impl Schema {
    pub async fn run(self, option: &ConfigOption) -> anyhow::Result<ExitCode> {
        match self {
            Self::Apply => {
                let config = option.load_or_create()?;
                config.log.install();
                let stores = Stores::open(&config.stores, Migrate::Pending, &Arc::new(Metrics::default())).await?;
                for store in stores.all() {
                    stores.probe(store).await?;
                    print(format_args!("{}: schema version {SCHEMA_VERSION}", store.name()))?;
                }
            }
            Self::Print { dialect: Some(dialect), store, after } => {
                print(migration_script(dialect, &store.unwrap_or(NORMAL.parse()?), after)?)?;
            }
            Self::Print { store: only, after, .. } => {
                ensure!(option.config.is_some(), "pass --dialect postgres, mysql or sqlite, or --config FILE");
                let mut stores = option.load()?.stores;
                stores.retain(|name, _| only.as_ref().is_none_or(|only| only == name));
                ensure!(!stores.is_empty(), "the configuration has no such store");
                for (name, store) in stores {
                    let dialect = store.dialect()?;
                    print(format_args!(
                        "-- For the store `{name}` ({dialect}).\n\n{}",
                        migration_script(dialect, &name, after)?
                    ))?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
