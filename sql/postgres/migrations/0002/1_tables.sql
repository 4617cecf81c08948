-- Orders get a slot of two integers, and buyers a standing. All of this migration is one transaction.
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
