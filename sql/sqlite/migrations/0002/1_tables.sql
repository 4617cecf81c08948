-- Orders get a slot of two integers, and buyers a standing. All of this migration is one transaction.
-- Afterwards every write of an instance of 0.1 fails, on the ledger's new column at the latest.

DROP VIEW hotrow_holds;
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

-- The ids that an entry's events name although they were not written, as a JSON array.
ALTER TABLE hotrow_ledger ADD repeats TEXT;

-- What a commit would keep in a variable, if SQLite had any. It is empty between transactions.
CREATE TABLE hotrow_repeats (id INTEGER PRIMARY KEY, reserved INTEGER NOT NULL, sold INTEGER NOT NULL) STRICT;

CREATE VIEW hotrow_repeated AS
SELECT nullif(json_group_array(id), '[]') AS ids, coalesce(sum(reserved), 0) AS reserved, coalesce(sum(sold), 0) AS sold
FROM hotrow_repeats;
