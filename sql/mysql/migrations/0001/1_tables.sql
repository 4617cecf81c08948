-- Times are microseconds since 1970 (UTC) and flags are 0 or 1, so that a row moves between engines
-- unchanged. The order of the columns is the same in every dialect, and hotrow reads them by position.
-- Ids and keys are VARBINARY, because even utf8mb4_bin ignores trailing spaces.
-- DDL cannot roll back here, so every statement can be run again.

CREATE TABLE IF NOT EXISTS hotrow_schema (version BIGINT PRIMARY KEY) ENGINE = InnoDB //

CREATE OR REPLACE SQL SECURITY INVOKER VIEW hotrow_clock AS
SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) AS now //

CREATE TABLE IF NOT EXISTS hotrow_identity (
    singleton  BIGINT PRIMARY KEY,
    store      VARBINARY(64) NOT NULL,
    deployment VARBINARY(64) NOT NULL
) ENGINE = InnoDB //

-- The hot row. It is narrow, because the binary log holds it twice for each update.
CREATE TABLE IF NOT EXISTS hotrow_items (
    number          BIGINT PRIMARY KEY,
    id              VARBINARY(255) NOT NULL,
    first_stock     BIGINT NOT NULL,
    available       BIGINT NOT NULL,
    reserved        BIGINT NOT NULL,
    sold            BIGINT NOT NULL,
    version         BIGINT NOT NULL,
    placement       VARBINARY(16) NOT NULL,
    epoch           BIGINT NOT NULL,
    peer            VARBINARY(64),
    lease_until     BIGINT,
    pace            BIGINT,
    rules_revision  BIGINT NOT NULL,
    price           BIGINT,
    currency        VARBINARY(3),
    per_buyer_limit BIGINT,
    starts_at       BIGINT,
    ends_at         BIGINT,
    hold_seconds    BIGINT,
    is_public       BIGINT NOT NULL,
    challenge       BIGINT NOT NULL,
    CONSTRAINT hotrow_items_id UNIQUE (id),
    INDEX hotrow_items_moving (peer),
    CONSTRAINT hotrow_items_units
        CHECK (LEAST(available, reserved, sold) >= 0 AND available + reserved + sold <= 9007199254740991)
) ENGINE = InnoDB //

CREATE TABLE IF NOT EXISTS hotrow_details (
    item        BIGINT PRIMARY KEY,
    title       TEXT,
    description TEXT
) ENGINE = InnoDB CHARACTER SET utf8mb4 //

-- No foreign key: checking one would share-lock the hot row.
CREATE TABLE IF NOT EXISTS hotrow_orders (
    item                BIGINT NOT NULL,
    id                  BIGINT NOT NULL,
    buyer               VARBINARY(255) NOT NULL,
    slot_key            VARBINARY(255) NOT NULL,
    slot_number         BIGINT NOT NULL,
    idempotency_key     VARBINARY(255) NOT NULL,
    quantity            BIGINT NOT NULL,
    unit_price          BIGINT,
    currency            VARBINARY(3),
    placed_reference    VARBINARY(255),
    created_at          BIGINT NOT NULL,
    status              VARBINARY(16) NOT NULL,
    expires_at          BIGINT,
    revision            BIGINT NOT NULL,
    confirmed_reference VARBINARY(255),
    updated_at          BIGINT NOT NULL,
    -- Stands in for a partial index.
    due_at              BIGINT AS (CASE WHEN status = _binary 'reserved' THEN expires_at END) STORED,
    PRIMARY KEY (item, id),
    -- Guards both the per-buyer limit and the idempotency key.
    CONSTRAINT hotrow_orders_slot UNIQUE (item, buyer, slot_key, slot_number),
    INDEX hotrow_orders_due (due_at, id, item)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC //

CREATE OR REPLACE SQL SECURITY INVOKER VIEW hotrow_holds AS
SELECT due_at AS expires_at, id, item FROM hotrow_orders FORCE INDEX (hotrow_orders_due) //

CREATE TABLE IF NOT EXISTS hotrow_adjustments (
    item            BIGINT NOT NULL,
    idempotency_key VARBINARY(255) NOT NULL,
    delta           BIGINT NOT NULL,
    expected        BIGINT,
    reason          VARBINARY(255),
    created_at      BIGINT NOT NULL,
    PRIMARY KEY (item, idempotency_key)
) ENGINE = InnoDB //

CREATE TABLE IF NOT EXISTS hotrow_ledger (
    item       BIGINT NOT NULL,
    version    BIGINT NOT NULL,
    written_at BIGINT NOT NULL,
    available  BIGINT NOT NULL,
    reserved   BIGINT NOT NULL,
    sold       BIGINT NOT NULL,
    events     MEDIUMTEXT NOT NULL,
    PRIMARY KEY (item, version)
) ENGINE = InnoDB CHARACTER SET utf8mb4 //

-- The remaining tables are used in the store named `normal` only.

CREATE TABLE IF NOT EXISTS hotrow_known_stores (store VARBINARY(64) PRIMARY KEY) ENGINE = InnoDB //

CREATE TABLE IF NOT EXISTS hotrow_instances (
    worker    BIGINT PRIMARY KEY,
    instance  BIGINT NOT NULL,
    ids_until BIGINT NOT NULL,
    seen_at   BIGINT NOT NULL,
    report    MEDIUMTEXT
) ENGINE = InnoDB CHARACTER SET utf8mb4 //

CREATE TABLE IF NOT EXISTS hotrow_pins (id VARBINARY(255) PRIMARY KEY) ENGINE = InnoDB //
