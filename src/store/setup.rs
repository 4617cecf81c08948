//! What a store must pass before its first use: durability, schema, identity.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use compact_str::CompactString;

use super::sql::Statement;
use super::value::Reply;
use super::{Durability, Result, SetupError, Store, StoreError};
use crate::domain::StoreName;

pub const SCHEMA_VERSION: i64 = 1;
const MIGRATION_TRIES: usize = 10;

/// Whether this process may write a store's schema and identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Migrate {
    Pending,
    /// A DBA applies the migrations. An empty store is still given its name.
    Never,
}

/// Puts the reply to [`Statement::UnsafeSettings`] into words.
pub(super) fn durability_faults(reply: Reply) -> Result<Option<String>> {
    let mut faults = vec![];
    for mut row in reply.rows {
        let mut text = || row.get::<CompactString>();
        faults.push(format!("{} is {} and must be {}", text()?, text()?, text()?));
    }
    Ok((!faults.is_empty()).then(|| faults.join("; ")))
}

pub(super) fn not_durable(faults: &str) -> String {
    format!(
        "a crash could lose acknowledged orders: {faults}. Change that on the server, or accept the risk with \
         durability = \"relaxed\""
    )
}

impl Store {
    /// Returns the store's deployment. With `None`, an empty store founds a new one.
    pub(super) async fn verify(&self, deployment: Option<&str>, migrate: Migrate) -> Result<String, SetupError> {
        self.check_durability().await?;
        self.check_schema(migrate).await?;
        let deployment = self.check_identity(deployment).await?;
        self.verified.store(true, Relaxed);
        self.healthy.store(true, Relaxed);
        Ok(deployment)
    }

    /// For a store that has been in use. An empty database in its place is a wrong URL or a lost disk.
    pub(super) async fn verify_known(&self, deployment: &str, migrate: Migrate) -> Result<String, SetupError> {
        if self.schema_version().await? == 0 {
            return Err(self.unfit(
                "it has been in use, but its url leads to an empty database. Check the url; to start this store afresh, \
                 delete its row from hotrow_known_stores in `normal`"
                    .into(),
            ));
        }
        self.verify(Some(deployment), migrate).await
    }

    fn unfit(&self, reason: String) -> SetupError {
        SetupError::new(&self.name, reason)
    }

    fn failed(&self) -> impl Fn(StoreError) -> SetupError {
        |error| SetupError::caused(&self.name, &error)
    }

    async fn ask(&self, statement: Statement) -> Result<Reply, SetupError> {
        self.database.run(statement, &[]).await.map_err(self.failed())
    }

    async fn check_durability(&self) -> Result<(), SetupError> {
        let faults = durability_faults(self.ask(Statement::UnsafeSettings).await?).map_err(self.failed())?;
        match (faults, self.durability) {
            (None, _) => {}
            (Some(faults), Durability::Relaxed) => {
                tracing::warn!(store = %self.name, faults, "a crash can lose orders")
            }
            (Some(faults), Durability::Strict) => return Err(self.unfit(not_durable(&faults))),
        }
        Ok(())
    }

    /// 0 for an empty database.
    async fn schema_version(&self) -> Result<i64, SetupError> {
        if self.ask(Statement::HasSchema).await?.rows.is_empty() {
            return Ok(0);
        }
        self.ask(Statement::SchemaVersion).await?.only().and_then(|mut row| row.get()).map_err(self.failed())
    }

    async fn check_schema(&self, migrate: Migrate) -> Result<(), SetupError> {
        let mut failures = 0;
        loop {
            let version = self.schema_version().await?;
            if version == SCHEMA_VERSION {
                return Ok(());
            }
            if version > SCHEMA_VERSION {
                return Err(self.unfit(format!(
                    "its schema is version {version}, and this hotrow knows only up to {SCHEMA_VERSION}; upgrade hotrow"
                )));
            }
            if migrate == Migrate::Never {
                return Err(self.unfit(format!(
                    "its schema is version {version}, and this hotrow needs {SCHEMA_VERSION}; run `hotrow schema apply`"
                )));
            }
            // Of instances that start together, all but one may fail here, and then find the work done.
            match self.database.migrate(&self.dialect.migration(version + 1)).await {
                Ok(()) => tracing::info!(store = %self.name, version = version + 1, "migrated the schema"),
                Err(error) if failures == MIGRATION_TRIES => {
                    return Err(self.unfit(format!("could not migrate its schema to version {}: {error}", version + 1)));
                }
                Err(_) => {
                    failures += 1;
                    tokio::time::sleep(Duration::from_millis(rand::random_range(20..200))).await;
                }
            }
        }
    }

    async fn check_identity(&self, deployment: Option<&str>) -> Result<String, SetupError> {
        if self.ask(Statement::Identity).await?.rows.is_empty() {
            let deployment = deployment.map_or_else(|| format!("{:032x}", rand::random::<u128>()), Into::into);
            let params = [self.name.as_str().into(), deployment.as_str().into()];
            match self.database.run(Statement::InsertIdentity, &params).await {
                Ok(_) | Err(StoreError::Conflict) => {}
                Err(error) => return Err(self.failed()(error)),
            }
        }
        let mut row = self.ask(Statement::Identity).await?.only().map_err(self.failed())?;
        let name: StoreName = row.get().map_err(self.failed())?;
        let found: CompactString = row.get().map_err(self.failed())?;
        if name != self.name {
            return Err(self.unfit(format!(
                "its url leads to the database of the store `{name}`; each store needs a database of its own, so \
                 check for swapped or repeated URLs"
            )));
        }
        match deployment {
            Some(expected) if found != expected => Err(self.unfit(format!(
                "its database belongs to deployment {found}, but `normal` belongs to {expected}; check both URLs"
            ))),
            _ => Ok(found.into()),
        }
    }

    /// The stores that this deployment has used. Asked of `normal`.
    pub(super) async fn known_stores(&self) -> Result<Vec<StoreName>, SetupError> {
        self.ask(Statement::KnownStores).await?.all().map_err(self.failed())
    }

    pub(super) async fn add_known_store(&self, name: &StoreName) -> Result<(), SetupError> {
        match self.execute(Statement::InsertKnownStore, &[name.as_str().into()]).await {
            Ok(_) | Err(StoreError::Conflict) => Ok(()),
            Err(error) => Err(self.failed()(error)),
        }
    }
}
