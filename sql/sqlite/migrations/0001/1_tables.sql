-- Times are microseconds since 1970 (UTC) and flags are 0 or 1, so that a row moves between engines
-- unchanged. The order of the columns is the same in every dialect, and hotrow reads them by position.

CREATE TABLE hotrow_schema (version INTEGER PRIMARY KEY) STRICT;

CREATE VIEW hotrow_clock AS SELECT CAST(round(unixepoch('subsec') * 1000) AS INTEGER) * 1000 AS now;

-- Inserting a false value here fails the transaction.
CREATE VIEW hotrow_guard AS SELECT 1 AS holds;
CREATE TRIGGER hotrow_guard_holds INSTEAD OF INSERT ON hotrow_guard WHEN NOT NEW.holds
BEGIN
    SELECT RAISE(ABORT, 'a row changed after it was read');
END;

CREATE TABLE hotrow_identity (
    singleton  INTEGER PRIMARY KEY,
    store      TEXT NOT NULL,
    deployment TEXT NOT NULL
) STRICT;

CREATE TABLE hotrow_items (
    number          INTEGER PRIMARY KEY,
    id              TEXT NOT NULL CONSTRAINT hotrow_items_id UNIQUE,
    first_stock     INTEGER NOT NULL,
    available       INTEGER NOT NULL,
    reserved        INTEGER NOT NULL,
    sold            INTEGER NOT NULL,
    version         INTEGER NOT NULL,
    placement       TEXT NOT NULL,
    epoch           INTEGER NOT NULL,
    peer            TEXT,
    lease_until     INTEGER,
    pace            INTEGER,
    rules_revision  INTEGER NOT NULL,
    price           INTEGER,
    currency        TEXT,
    per_buyer_limit INTEGER,
    starts_at       INTEGER,
    ends_at         INTEGER,
    hold_seconds    INTEGER,
    is_public       INTEGER NOT NULL,
    challenge       INTEGER NOT NULL,
    CONSTRAINT hotrow_items_units
        CHECK (min(available, reserved, sold) >= 0 AND available + reserved + sold <= 9007199254740991)
) STRICT;

CREATE INDEX hotrow_items_moving ON hotrow_items (peer) WHERE peer IS NOT NULL;

CREATE TABLE hotrow_details (
    item        INTEGER PRIMARY KEY,
    title       TEXT,
    description TEXT
) STRICT;

CREATE TABLE hotrow_orders (
    item                INTEGER NOT NULL,
    id                  INTEGER NOT NULL,
    buyer               TEXT NOT NULL,
    slot_key            TEXT NOT NULL,
    slot_number         INTEGER NOT NULL,
    idempotency_key     TEXT NOT NULL,
    quantity            INTEGER NOT NULL,
    unit_price          INTEGER,
    currency            TEXT,
    placed_reference    TEXT,
    created_at          INTEGER NOT NULL,
    status              TEXT NOT NULL,
    expires_at          INTEGER,
    revision            INTEGER NOT NULL,
    confirmed_reference TEXT,
    updated_at          INTEGER NOT NULL,
    CONSTRAINT hotrow_orders_id PRIMARY KEY (item, id)
) STRICT, WITHOUT ROWID;

-- Guards both the per-buyer limit and the idempotency key.
CREATE UNIQUE INDEX hotrow_orders_slot ON hotrow_orders (item, buyer, slot_key, slot_number);

CREATE INDEX hotrow_orders_due ON hotrow_orders (expires_at, id, item) WHERE status = 'reserved';

CREATE VIEW hotrow_holds AS
SELECT expires_at, id, item FROM hotrow_orders INDEXED BY hotrow_orders_due WHERE status = 'reserved';

CREATE TABLE hotrow_adjustments (
    item            INTEGER NOT NULL,
    idempotency_key TEXT NOT NULL,
    delta           INTEGER NOT NULL,
    expected        INTEGER,
    reason          TEXT,
    created_at      INTEGER NOT NULL,
    CONSTRAINT hotrow_adjustments_key PRIMARY KEY (item, idempotency_key)
) STRICT, WITHOUT ROWID;

CREATE TABLE hotrow_ledger (
    item       INTEGER NOT NULL,
    version    INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    available  INTEGER NOT NULL,
    reserved   INTEGER NOT NULL,
    sold       INTEGER NOT NULL,
    events     TEXT NOT NULL,
    CONSTRAINT hotrow_ledger_version PRIMARY KEY (item, version)
) STRICT, WITHOUT ROWID;

-- The remaining tables are used in the store named `normal` only.

CREATE TABLE hotrow_known_stores (store TEXT PRIMARY KEY) STRICT;

CREATE TABLE hotrow_instances (
    worker    INTEGER PRIMARY KEY,
    instance  INTEGER NOT NULL,
    ids_until INTEGER NOT NULL,
    seen_at   INTEGER NOT NULL,
    report    TEXT
) STRICT;

CREATE TABLE hotrow_pins (id TEXT PRIMARY KEY) STRICT;
