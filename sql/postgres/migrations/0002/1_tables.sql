-- Orders get a slot of two integers, buyers a standing, and items variants. All of this migration is one transaction.
-- An instance of 0.1 waits for it, and then finds none of its routines.

ALTER TABLE hotrow_orders RENAME TO hotrow_orders_1;
ALTER TABLE hotrow_orders_1 RENAME CONSTRAINT hotrow_orders_id TO hotrow_orders_1_id;
ALTER TABLE hotrow_orders_1 DROP CONSTRAINT hotrow_orders_slot;
DROP INDEX hotrow_orders_due;
DROP VIEW hotrow_holds;
DROP FUNCTION hotrow_read, hotrow_commit, hotrow_copy, hotrow_purge;
DROP TYPE hotrow_found, hotrow_committed;

-- No foreign key: checking one would share-lock the hot row. The integers come first, and need no padding.
CREATE TABLE hotrow_orders (
    item                bigint NOT NULL,
    id                  bigint NOT NULL,
    buyer_hash          bigint NOT NULL,
    slot                bigint NOT NULL,
    quantity            bigint NOT NULL,
    unit_price          bigint,
    created_at          bigint NOT NULL,
    expires_at          bigint,
    revision            bigint NOT NULL,
    updated_at          bigint NOT NULL,
    status              text COLLATE "C" NOT NULL,
    currency            text,
    buyer               text COLLATE "C" NOT NULL,
    idempotency_key     text COLLATE "C" NOT NULL,
    placed_reference    text,
    confirmed_reference text,
    -- JSON: [variant, quantity, unit price] for each line, and an object for each refund.
    variant_lines       text,
    refunds             text,
    CONSTRAINT hotrow_orders_id PRIMARY KEY (item, id)
);

-- The sums over a buyer's orders after their first: the units held, and the orders given back.
CREATE TABLE hotrow_standings (
    item     bigint NOT NULL,
    buyer    text COLLATE "C" NOT NULL,
    held     bigint NOT NULL,
    returned bigint NOT NULL,
    CONSTRAINT hotrow_standings_buyer PRIMARY KEY (item, buyer)
);

ALTER TABLE hotrow_items ADD paused bigint NOT NULL DEFAULT 0, ADD kind text NOT NULL DEFAULT 'plain';

-- Written only under the lock of the item's row. Without stock of its own, `first_stock` and `available` are NULL.
CREATE TABLE hotrow_variants (
    item        bigint NOT NULL,
    number      bigint NOT NULL,
    id          text COLLATE "C" NOT NULL,
    first_stock bigint,
    available   bigint,
    reserved    bigint NOT NULL,
    sold        bigint NOT NULL,
    price       bigint,
    title       text,
    CONSTRAINT hotrow_variants_number PRIMARY KEY (item, number),
    CONSTRAINT hotrow_variants_units
        CHECK (least(available, reserved, sold) >= 0 AND available + reserved + sold <= 9007199254740991)
) WITH (fillfactor = 50);

-- A deleted item keeps this row in every store, so that no late step of a move can bring its number back.
ALTER TABLE hotrow_details ADD deleted_at bigint;

ALTER TABLE hotrow_adjustments ADD variant text COLLATE "C", ADD on_hand bigint;
CREATE INDEX hotrow_adjustments_time ON hotrow_adjustments (item, created_at, idempotency_key);

-- The ids that an entry's events name although they were not written, as a JSON array.
-- It has no default, so that a commit of 0.1 that has waited for this migration fails.
ALTER TABLE hotrow_ledger ADD repeats text NOT NULL DEFAULT '[]';
ALTER TABLE hotrow_ledger ALTER repeats DROP DEFAULT;

-- The first 60 bits of SHA-256. Without an identity it is NULL, and the migration fails.
CREATE FUNCTION hotrow_hash(deployment text, name text) RETURNS bigint
LANGUAGE sql STABLE
AS $$ SELECT ('x' || encode(sha256(convert_to(deployment || name, 'UTF8')), 'hex'))::bit(60)::bigint $$;

-- The new table has no statistics, and each page must still come straight from the keys.
SET LOCAL enable_sort = off;
SET LOCAL jit = off;
