//! The SQL files. A statement is `sql/<dialect>/<name>.sql` or, if every engine reads it alike,
//! `sql/common/<name>.sql`. Parameters are written `$1`, `$2`, ... in all of them.

use include_dir::{Dir, include_dir};
use strum::{IntoStaticStr, VariantArray};

pub static SQL: Dir = include_dir!("$CARGO_MANIFEST_DIR/sql");

/// Ends each statement of a MySQL migration, since procedures hold semicolons.
pub const MYSQL_DELIMITER: &str = " //\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Dialect {
    Postgres,
    Mysql,
    Sqlite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Statement {
    Read,
    Commit,
    InsertItems,
    Transition,
    Clock,
    ItemIds,
    Orders,
    OrderSummaries,
    MatchingOrders,
    OrdersOfBuyer,
    FindOrder,
    FindBuyer,
    FindReference,
    ProbeOrder,
    ProbeBuyer,
    BuyerHashes,
    Standings,
    AdjustmentsByKey,
    Adjustments,
    AdjustmentsByTime,
    Ledger,
    DueHolds,
    NthDueHold,
    CopiedItems,
    TryLock,
    CountItems,
    ItemRows,
    OrdersOfItems,
    StandingsOfItems,
    AdjustmentsOfItems,
    LedgerOfItems,
    Strays,
    Reopen,
    Copy,
    Purge,
    MarkDeleted,
    DeletedItems,
    RemoveItem,
    Erase,
    MovingItems,
    OwnedItems,
    TravelledItems,
    StartingItems,
    CountOrders,
    Pins,
    Pin,
    Unpin,
    HasSchema,
    HasSearch,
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

impl Statement {
    /// Whether PostgreSQL may keep it prepared. These call routines that pin their own plans, and any
    /// other statement's plan could go stale.
    pub(super) fn stays_prepared(self) -> bool {
        matches!(self, Self::Read | Self::Commit)
    }
}

impl Dialect {
    /// The file's text without its comments.
    pub(super) fn file(self, name: &str) -> String {
        let file = SQL.get_file(format!("{self}/{name}.sql")).or_else(|| SQL.get_file(format!("common/{name}.sql")));
        let text = file.and_then(|file| file.contents_utf8()).expect("every statement has a file");
        text.lines().filter(|line| !line.trim_start().starts_with("--")).collect::<Vec<_>>().join("\n")
    }
}
