//! The files under `bench/sql/`, by name. All write parameters as `$1`; where MySQL runs a
//! statement, they must appear in order and once each.

use super::SqlDialect;

pub struct SqlStatement {
    pub name: &'static str,
    postgres: &'static str,
    mysql: &'static str,
}

impl SqlStatement {
    pub fn text(&self, dialect: SqlDialect) -> &'static str {
        match dialect {
            SqlDialect::Postgres => self.postgres,
            SqlDialect::MySql => self.mysql,
        }
    }
}

macro_rules! statements {
    ($postgres:literal, $mysql:literal: $($constant:ident = $name:literal),* $(,)?) => {$(
        pub static $constant: SqlStatement = SqlStatement {
            name: $name,
            postgres: include_str!(concat!("../sql/", $postgres, "/", $name, ".sql")),
            mysql: include_str!(concat!("../sql/", $mysql, "/", $name, ".sql")),
        };
    )*};
}

statements! { "common", "common":
    INSERT_ORDER = "insert_order",
    LIST_HOTROW_ITEM_ORDERS = "list_hotrow_item_orders",
    LIST_HOTROW_ORDERS = "list_hotrow_orders",
    LIST_ORDERS = "list_orders",
    LIST_PARTS = "list_parts",
    LIST_STOCK = "list_stock",
    LIST_UNITS = "list_units",
    LOCK_ITEM = "lock_item",
    READ_ITEM = "read_item",
    READ_PARTS = "read_parts",
    READ_UNITS = "read_units",
    SET_STOCK = "set_stock",
}

statements! { "postgres", "mysql":
    ANALYZE_UNITS = "analyze_units",
    CREATE_SCRATCH = "create_scratch",
    DROP_SCRATCH = "drop_scratch",
    INSERT_ITEMS = "insert_items",
    INSERT_ORDERS = "insert_orders",
    INSERT_PARTS = "insert_parts",
    INSERT_UNITS = "insert_units",
    SCHEMA = "schema",
    SELL = "sell",
    SELL_IF_UNCHANGED = "sell_if_unchanged",
    SELL_PART = "sell_part",
    SELL_UNIT = "sell_unit",
    SESSION = "session",
    SETTINGS = "settings",
}

// Only ever sent to PostgreSQL.
statements! { "postgres", "postgres":
    COUNT_WAL_SEGMENTS = "count_wal_segments",
    LIST_TABLES = "list_tables",
    SWITCH_WAL = "switch_wal",
    VACUUM = "vacuum",
}
