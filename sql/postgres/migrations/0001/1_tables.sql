-- Times are microseconds since 1970 (UTC) and flags are 0 or 1, so that a row moves between engines
-- unchanged. The order of the columns is the same in every dialect, and hotrow reads them by position.

CREATE TABLE hotrow_schema (version bigint CONSTRAINT hotrow_schema_version PRIMARY KEY);

DO $$ BEGIN
    IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
        RAISE 'the database''s encoding is %; hotrow needs one created with ENCODING ''UTF8''',
            current_setting('server_encoding');
    END IF;
END $$;

CREATE VIEW hotrow_clock AS SELECT (extract(epoch FROM statement_timestamp()) * 1000000)::bigint AS now;

CREATE TABLE hotrow_identity (
    singleton  bigint CONSTRAINT hotrow_identity_singleton PRIMARY KEY,
    store      text NOT NULL,
    deployment text NOT NULL
);

-- The hot row. No counter is indexed and the page keeps room, so that its updates stay heap-only.
CREATE TABLE hotrow_items (
    number          bigint CONSTRAINT hotrow_items_number PRIMARY KEY,
    id              text COLLATE "C" NOT NULL CONSTRAINT hotrow_items_id UNIQUE,
    first_stock     bigint NOT NULL,
    available       bigint NOT NULL,
    reserved        bigint NOT NULL,
    sold            bigint NOT NULL,
    version         bigint NOT NULL,
    placement       text NOT NULL,
    epoch           bigint NOT NULL,
    peer            text,
    lease_until     bigint,
    pace            bigint,
    rules_revision  bigint NOT NULL,
    price           bigint,
    currency        text,
    per_buyer_limit bigint,
    starts_at       bigint,
    ends_at         bigint,
    hold_seconds    bigint,
    is_public       bigint NOT NULL,
    challenge       bigint NOT NULL,
    CONSTRAINT hotrow_items_units
        CHECK (least(available, reserved, sold) >= 0 AND available + reserved + sold <= 9007199254740991)
) WITH (fillfactor = 50);

CREATE INDEX hotrow_items_moving ON hotrow_items (peer) WHERE peer IS NOT NULL;

CREATE TABLE hotrow_details (
    item        bigint CONSTRAINT hotrow_details_item PRIMARY KEY,
    title       text,
    description text
);

-- No foreign key: checking one would share-lock the hot row.
CREATE TABLE hotrow_orders (
    item                bigint NOT NULL,
    id                  bigint NOT NULL,
    buyer               text COLLATE "C" NOT NULL,
    slot_key            text COLLATE "C" NOT NULL,
    slot_number         bigint NOT NULL,
    idempotency_key     text COLLATE "C" NOT NULL,
    quantity            bigint NOT NULL,
    unit_price          bigint,
    currency            text,
    placed_reference    text,
    created_at          bigint NOT NULL,
    status              text COLLATE "C" NOT NULL,
    expires_at          bigint,
    revision            bigint NOT NULL,
    confirmed_reference text,
    updated_at          bigint NOT NULL,
    CONSTRAINT hotrow_orders_id PRIMARY KEY (item, id),
    -- Guards both the per-buyer limit and the idempotency key.
    CONSTRAINT hotrow_orders_slot UNIQUE (item, buyer, slot_key, slot_number)
);

CREATE INDEX hotrow_orders_due ON hotrow_orders (expires_at, id, item) WHERE status = 'reserved';

CREATE VIEW hotrow_holds AS SELECT expires_at, id, item FROM hotrow_orders WHERE status = 'reserved';

CREATE TABLE hotrow_adjustments (
    item            bigint NOT NULL,
    idempotency_key text COLLATE "C" NOT NULL,
    delta           bigint NOT NULL,
    expected        bigint,
    reason          text,
    created_at      bigint NOT NULL,
    CONSTRAINT hotrow_adjustments_key PRIMARY KEY (item, idempotency_key)
);

CREATE TABLE hotrow_ledger (
    item       bigint NOT NULL,
    version    bigint NOT NULL,
    written_at bigint NOT NULL,
    available  bigint NOT NULL,
    reserved   bigint NOT NULL,
    sold       bigint NOT NULL,
    events     text NOT NULL,
    CONSTRAINT hotrow_ledger_version PRIMARY KEY (item, version)
);

-- The entry is written under the hot row's lock, which is no time to compress it.
ALTER TABLE hotrow_ledger ALTER events SET STORAGE EXTERNAL;

-- The remaining tables are used in the store named `normal` only.

CREATE TABLE hotrow_known_stores (store text COLLATE "C" CONSTRAINT hotrow_known_stores_store PRIMARY KEY);

CREATE TABLE hotrow_instances (
    worker    bigint CONSTRAINT hotrow_instances_worker PRIMARY KEY,
    instance  bigint NOT NULL,
    ids_until bigint NOT NULL,
    seen_at   bigint NOT NULL,
    report    text
);

CREATE TABLE hotrow_pins (id text COLLATE "C" CONSTRAINT hotrow_pins_id PRIMARY KEY);
