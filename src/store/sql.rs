//! The SQL files. A statement is `sql/<dialect>/<name>.sql` or, if every engine reads it alike,
//! `sql/common/<name>.sql`. Parameters are written `$1`, `$2`, ... in all of them.

use include_dir::{Dir, include_dir};
use strum::{IntoStaticStr, VariantArray};

static SQL: Dir = include_dir!("$CARGO_MANIFEST_DIR/sql");

/// Ends each statement of a MySQL migration, since procedures hold semicolons.
pub(super) const MYSQL_DELIMITER: &str = " //\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Dialect {
    Postgres,
    Mysql,
    Sqlite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Statement {
    Read,
    Commit,
    InsertItems,
    Transition,
    Clock,
    ItemIds,
    Orders,
    OrdersOfBuyer,
    Adjustment,
    Adjustments,
    Ledger,
    DueHolds,
    Strays,
    Reopen,
    Copy,
    Purge,
    MovingItems,
    OwnedItems,
    TravelledItems,
    StartingItems,
    CountOrders,
    Pins,
    Pin,
    Unpin,
    HasSchema,
    SchemaVersion,
    UnsafeSettings,
    Identity,
    InsertIdentity,
    KnownStores,
    InsertKnownStore,
    Instances,
    InsertInstance,
    UpdateInstance,
}

impl Dialect {
    /// The file's text without its comments.
    pub(super) fn file(self, name: &str) -> String {
        let file = SQL.get_file(format!("{self}/{name}.sql")).or_else(|| SQL.get_file(format!("common/{name}.sql")));
        let text = file.and_then(|file| file.contents_utf8()).expect("every statement has a file");
        text.lines().filter(|line| !line.trim_start().starts_with("--")).collect::<Vec<_>>().join("\n")
    }

    /// The script that takes a database from `version - 1` to `version`: a folder's files in order.
    pub(super) fn migration(self, version: i64) -> String {
        let folder = SQL.get_dir(format!("{self}/migrations/{version:04}")).expect("every version has a folder");
        let mut files: Vec<_> = folder.files().collect();
        files.sort_by_key(|file| file.path());
        let body = files.iter().filter_map(|file| file.contents_utf8()).collect::<Vec<_>>().join("\n");
        let record = format!("INSERT INTO hotrow_schema (version) VALUES ({version})");
        match self {
            Self::Postgres => format!("BEGIN;\nSET LOCAL statement_timeout = 0;\n\n{body}\n{record};\n\nCOMMIT;\n"),
            Self::Sqlite => format!("BEGIN IMMEDIATE;\n\n{body}\n{record};\n\nCOMMIT;\n"),
            Self::Mysql => format!("{body}\n{record}{MYSQL_DELIMITER}"),
        }
    }

    /// The migrations after `version`, as the engine's own command-line client reads them.
    pub fn migrations_after(self, version: i64) -> String {
        let scripts: String = (version + 1..=super::SCHEMA_VERSION).map(|version| self.migration(version)).collect();
        match self {
            Self::Mysql => format!("DELIMITER //\n\n{scripts}\nDELIMITER ;\n"),
            Self::Postgres | Self::Sqlite => scripts,
        }
    }
}
