//! What a store must pass before its first use: durability, schema, identity.

mod durability;
mod identity;
mod migration;
mod schema;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(super) use durability::UnsafeSettings;
pub use migration::{NeedsHotrow, migration_script};
pub use schema::{Migrate, SCHEMA_VERSION};

use super::driver::{Reply, Statement};
use super::{Result, SetupError, Store};
use crate::domain::StoreName;

/// Returns the deployment that the stores belong to. A hot store that has been in use may be down.
pub(super) async fn verify_all(normal: &Store, hot: &[Arc<Store>], migrate: Migrate) -> Result<String, SetupError> {
    let deployment = verify(normal, None, migrate).await?;
    schema::check_search_indexes(normal).await?;
    let known: Vec<StoreName> = normal.registry().known_stores().await.map_err(SetupError::caused_in(normal))?;
    for store in hot {
        if known.contains(&store.name) {
            match verify_known(store, &deployment, migrate).await {
                Err(error) if error.passing => tracing::error!(%error, "starting without a store"),
                verified => verified?,
            }
        } else {
            verify(store, Some(&deployment), migrate).await?;
            normal.registry().add_known_store(&store.name).await.map_err(SetupError::caused_in(normal))?;
        }
    }
    Ok(deployment)
}

/// For a store that has been in use. An empty database in its place is a wrong URL or a lost disk.
pub(super) async fn verify_known(store: &Store, deployment: &str, migrate: Migrate) -> Result<(), SetupError> {
    if schema::version(store).await? == 0 {
        return Err(SetupError::new(
            &store.name,
            "it has been in use, but its url leads to an empty database. Check the url; to start this store afresh, \
             delete its row from hotrow_known_stores in `normal`",
        ));
    }
    verify(store, Some(deployment), migrate).await.map(drop)
}

/// Returns the store's deployment. With `None`, an empty store founds a new one.
async fn verify(store: &Store, deployment: Option<&str>, migrate: Migrate) -> Result<String, SetupError> {
    durability::check(store).await?;
    schema::check(store, deployment, migrate).await?;
    let deployment = identity::check(store, deployment).await?;
    store.verified.store(true, Relaxed);
    store.healthy.store(true, Relaxed);
    store.up.store(true, Relaxed);
    Ok(deployment)
}

/// Runs a statement on a store that is not verified yet.
async fn ask<T>(store: &Store, statement: Statement, decode: fn(Reply) -> Result<T>) -> Result<T, SetupError> {
    store.database.run(statement, &[]).await.and_then(decode).map_err(SetupError::caused_in(store))
}
