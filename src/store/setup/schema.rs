//! The schema's version, and the migrations that raise it.

use std::time::{Duration, Instant};

use super::{ask, identity, migration};
use crate::store::driver::{MigrationStep, Reply, Statement};
use crate::store::{Result, SetupError, Store};

pub const SCHEMA_VERSION: i64 = 2;
const MIGRATION_TRIES: usize = 10;
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// Whether this process may change a store's schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Migrate {
    Pending,
    /// A DBA applies the migrations. An empty store is still given its name.
    Never,
}

/// 0 for an empty database.
pub(super) async fn version(store: &Store) -> Result<i64, SetupError> {
    if ask(store, Statement::HasSchema, Reply::all::<i64>).await?.is_empty() {
        return Ok(0);
    }
    ask(store, Statement::SchemaVersion, Reply::one).await
}

pub(super) async fn check(store: &Store, deployment: Option<&str>, migrate: Migrate) -> Result<(), SetupError> {
    let refuse = |reason: String| Err(SetupError::new(&store.name, reason));
    let mut failures = 0;
    loop {
        let version = version(store).await?;
        if version == SCHEMA_VERSION {
            return Ok(());
        }
        if version > SCHEMA_VERSION {
            return refuse(format!(
                "its schema is version {version}, and this hotrow knows only up to {SCHEMA_VERSION}; upgrade hotrow"
            ));
        }
        if migrate == Migrate::Never {
            return refuse(format!(
                "its schema is version {version}, and this hotrow needs {SCHEMA_VERSION}; run `hotrow schema apply`"
            ));
        }
        // A migration cannot be undone, so a wrong URL must be noticed before it.
        if version > 0 {
            identity::check_if_assigned(store, deployment).await?;
        }
        // Of instances that start together, all but one may fail here, and then find the work done.
        let next = version + 1;
        let mut has_copied = false;
        match migrate_to(store, next, &mut has_copied).await {
            Ok(()) => tracing::info!(store = %store.name, version = next, "migrated the schema"),
            // One that got as far as copying was alone, and would take as long to fail again.
            Err(error) if has_copied || failures == MIGRATION_TRIES => {
                return refuse(format!("could not migrate its schema to version {next}: {error}"));
            }
            Err(_) => {
                failures += 1;
                tokio::time::sleep(Duration::from_millis(rand::random_range(20..200))).await;
            }
        }
    }
}

/// A DBA may have given `normal` the script of a hot store.
pub(super) async fn check_search_indexes(normal: &Store) -> Result<(), SetupError> {
    if ask(normal, Statement::HasSearch, Reply::all::<i64>).await?.is_empty() {
        let reason = "it lacks the indexes hotrow_orders_any_id and hotrow_orders_any_buyer; take their statements from \
            `hotrow schema print --store normal`";
        return Err(SetupError::new(&normal.name, reason));
    }
    Ok(())
}

async fn migrate_to(store: &Store, version: i64, has_copied: &mut bool) -> Result<()> {
    let mut next_log = Instant::now();
    let mut log_progress = |step: &MigrationStep, orders_copied: u64| {
        *has_copied = orders_copied > 0;
        let is_due = !step.is_paged || Instant::now() >= next_log;
        if orders_copied > 0 && is_due {
            next_log = Instant::now() + PROGRESS_EVERY;
            tracing::info!(store = %store.name, version, step = step.name, orders_copied, "migrating the schema");
        }
    };
    store.database.migrate(&migration::steps(store.dialect, &store.name, version), &mut log_progress).await
}
