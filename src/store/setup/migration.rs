//! The SQL that takes a database from one schema version to the next: the files of a folder, in order.

use crate::domain::StoreName;
use crate::store::driver::{MYSQL_DELIMITER, MigrationStep, SQL};
use crate::store::{Dialect, NORMAL, SCHEMA_VERSION};

/// A file with this ending copies as many orders as `$1` says, and runs until none is left.
const PAGED: &str = ".paged.sql";
/// A file with this ending is for the store `normal` only.
const FOR_NORMAL: &str = ".normal.sql";
const ORDERS_PER_PAGE: i64 = 50_000;
/// Lifts the session's limit on a statement. Each engine skips the other's comment.
const MYSQL_BEGIN: &str =
    "SET SESSION autocommit = 1 /*M! , max_statement_time = 0 */ /*!50708 , max_execution_time = 0 */ //\n";

#[derive(Debug, thiserror::Error)]
#[error("SQLite cannot hash the stored orders by itself; run `hotrow schema apply` instead")]
pub struct NeedsHotrow;

/// The steps from `version - 1` to `version`, to be run on one connection.
pub(super) fn steps(dialect: Dialect, store: &StoreName, version: i64) -> Vec<MigrationStep> {
    steps_with_pages_of(dialect, store, version, ORDERS_PER_PAGE)
}

fn steps_with_pages_of(dialect: Dialect, store: &StoreName, version: i64, orders: i64) -> Vec<MigrationStep> {
    let record = format!("INSERT INTO hotrow_schema (version) SELECT {version}");
    let (begin, end) = match dialect {
        Dialect::Postgres => ("BEGIN;\nSET LOCAL statement_timeout = 0;\n", format!("{record};\n\nCOMMIT;\n")),
        Dialect::Sqlite => ("BEGIN IMMEDIATE;\n", format!("{record};\n\nCOMMIT;\n")),
        // There is no transaction to roll back, so a migration that has failed says so in this variable.
        Dialect::Mysql => {
            (MYSQL_BEGIN, format!("{record} FROM DUAL WHERE @is_unfinished IS NOT TRUE{MYSQL_DELIMITER}"))
        }
    };
    let folder = SQL.get_dir(format!("{dialect}/migrations/{version:04}")).expect("every version has a folder");
    let mut files: Vec<_> = folder.files().collect();
    files.sort_by_key(|file| file.path());

    let mut steps = vec![MigrationStep { name: "begin", script: begin.into(), is_paged: false }];
    for file in files {
        let name = file.path().file_name().and_then(|name| name.to_str()).expect("the files' names are ASCII");
        if name.ends_with(FOR_NORMAL) && store.as_str() != NORMAL {
            continue;
        }
        let text = file.contents_utf8().expect("the files are text");
        let is_paged = name.ends_with(PAGED);
        let script = if is_paged { text.replace("$1", &orders.to_string()) } else { text.into() };
        steps.push(MigrationStep { name, script, is_paged });
    }
    steps.push(MigrationStep { name: "end", script: end, is_paged: false });
    steps
}

/// The migrations after version `after`, as the engine's own command-line client reads them.
pub fn migration_script(dialect: Dialect, store: &StoreName, after: i64) -> Result<String, NeedsHotrow> {
    // A script cannot loop, so its one page takes all the orders.
    let steps = (after + 1..=SCHEMA_VERSION).flat_map(|version| steps_with_pages_of(dialect, store, version, i64::MAX));
    let mut steps: Vec<_> = steps.collect();
    if dialect == Dialect::Sqlite {
        if after > 0 && steps.iter().any(|step| step.is_paged) {
            return Err(NeedsHotrow);
        }
        // A new database has no orders to copy.
        steps.retain(|step| !step.is_paged);
    }
    let script = steps.into_iter().map(|step| step.script).collect::<Vec<_>>().join("\n");
    Ok(match dialect {
        Dialect::Mysql => format!("DELIMITER //\n{script}\nDELIMITER ;\n"),
        Dialect::Postgres | Dialect::Sqlite => script,
    })
}
