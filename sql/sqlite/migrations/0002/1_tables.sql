-- Orders get a slot of two integers, buyers a standing, and items variants. All of this migration is one transaction.
-- Afterwards an instance of 0.1 can change no order or stock: it fails on the ledger's new column at the latest.

DROP VIEW hotrow_holds;
DROP VIEW hotrow_revisions;
DROP INDEX hotrow_orders_slot;
DROP INDEX hotrow_orders_due;
ALTER TABLE hotrow_orders RENAME TO hotrow_orders_1;

CREATE TABLE hotrow_orders (
    item                INTEGER NOT NULL,
    id                  INTEGER NOT NULL,
    buyer_hash          INTEGER NOT NULL,
    slot                INTEGER NOT NULL,
    quantity            INTEGER NOT NULL,
    unit_price          INTEGER,
    created_at          INTEGER NOT NULL,
    expires_at          INTEGER,
    revision            INTEGER NOT NULL,
    updated_at          INTEGER NOT NULL,
    status              TEXT NOT NULL,
    currency            TEXT,
    buyer               TEXT NOT NULL,
    idempotency_key     TEXT NOT NULL,
    placed_reference    TEXT,
    confirmed_reference TEXT,
    -- JSON: [variant, quantity, unit price] for each line, and an object for each refund.
    variant_lines       TEXT,
    refunds             TEXT,
    CONSTRAINT hotrow_orders_id PRIMARY KEY (item, id)
) STRICT, WITHOUT ROWID;

-- The sums over a buyer's orders after their first: the units held, and the orders given back.
CREATE TABLE hotrow_standings (
    item     INTEGER NOT NULL,
    buyer    TEXT NOT NULL,
    held     INTEGER NOT NULL,
    returned INTEGER NOT NULL,
    CONSTRAINT hotrow_standings_buyer PRIMARY KEY (item, buyer)
) STRICT, WITHOUT ROWID;

ALTER TABLE hotrow_items ADD paused INTEGER NOT NULL DEFAULT 0;
ALTER TABLE hotrow_items ADD kind TEXT NOT NULL DEFAULT 'plain';

-- Without stock of its own, `first_stock` and `available` are NULL.
CREATE TABLE hotrow_variants (
    item        INTEGER NOT NULL,
    number      INTEGER NOT NULL,
    id          TEXT NOT NULL,
    first_stock INTEGER,
    available   INTEGER,
    reserved    INTEGER NOT NULL,
    sold        INTEGER NOT NULL,
    price       INTEGER,
    title       TEXT,
    CONSTRAINT hotrow_variants_number PRIMARY KEY (item, number),
    CONSTRAINT hotrow_variants_units
        CHECK (available >= 0 AND min(reserved, sold) >= 0 AND available + reserved + sold <= 9007199254740991)
) STRICT, WITHOUT ROWID;

-- A deleted item keeps this row in every store, so that no late step of a move can bring its number back.
ALTER TABLE hotrow_details ADD deleted_at INTEGER;

ALTER TABLE hotrow_adjustments ADD variant TEXT;
ALTER TABLE hotrow_adjustments ADD on_hand INTEGER;
CREATE INDEX hotrow_adjustments_time ON hotrow_adjustments (item, created_at, idempotency_key);

-- The ids that an entry's events name although they were not written, as a JSON array.
ALTER TABLE hotrow_ledger ADD repeats TEXT;

-- What a commit would keep in a variable, if SQLite had any. It is empty between transactions.
CREATE TABLE hotrow_repeats (id INTEGER PRIMARY KEY, reserved INTEGER NOT NULL, sold INTEGER NOT NULL) STRICT;

CREATE VIEW hotrow_repeated AS
SELECT nullif(json_group_array(id), '[]') AS ids, coalesce(sum(reserved), 0) AS reserved, coalesce(sum(sold), 0) AS sold
FROM hotrow_repeats;
