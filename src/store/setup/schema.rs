//! The schema's version, and the migrations that raise it.

use std::time::Duration;

use super::ask;
use crate::store::driver::{MYSQL_DELIMITER, Reply, SQL, Statement};
use crate::store::{Dialect, SetupError, Store};

pub const SCHEMA_VERSION: i64 = 1;
const MIGRATION_TRIES: usize = 10;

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

pub(super) async fn check(store: &Store, migrate: Migrate) -> Result<(), SetupError> {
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
        // Of instances that start together, all but one may fail here, and then find the work done.
        let next = version + 1;
        match store.database.migrate(&migration(store.dialect, next)).await {
            Ok(()) => tracing::info!(store = %store.name, version = next, "migrated the schema"),
            Err(error) if failures == MIGRATION_TRIES => {
                return refuse(format!("could not migrate its schema to version {next}: {error}"));
            }
            Err(_) => {
                failures += 1;
                tokio::time::sleep(Duration::from_millis(rand::random_range(20..200))).await;
            }
        }
    }
}

/// The script that takes a database from `version - 1` to `version`: a folder's files in order.
fn migration(dialect: Dialect, version: i64) -> String {
    let folder = SQL.get_dir(format!("{dialect}/migrations/{version:04}")).expect("every version has a folder");
    let mut files: Vec<_> = folder.files().collect();
    files.sort_by_key(|file| file.path());
    let body = files.iter().filter_map(|file| file.contents_utf8()).collect::<Vec<_>>().join("\n");
    let record = format!("INSERT INTO hotrow_schema (version) VALUES ({version})");
    match dialect {
        Dialect::Postgres => format!("BEGIN;\nSET LOCAL statement_timeout = 0;\n\n{body}\n{record};\n\nCOMMIT;\n"),
        Dialect::Sqlite => format!("BEGIN IMMEDIATE;\n\n{body}\n{record};\n\nCOMMIT;\n"),
        Dialect::Mysql => format!("{body}\n{record}{MYSQL_DELIMITER}"),
    }
}

/// The migrations after version `after`, as the engine's own command-line client reads them.
pub fn migration_script(dialect: Dialect, after: i64) -> String {
    let scripts: String = (after + 1..=SCHEMA_VERSION).map(|version| migration(dialect, version)).collect();
    match dialect {
        Dialect::Mysql => format!("DELIMITER //\n\n{scripts}\nDELIMITER ;\n"),
        Dialect::Postgres | Dialect::Sqlite => scripts,
    }
}
