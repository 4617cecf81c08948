-- Applies one page of a move to its target: ledger entries, the rows that they name, the rules and
-- the variants.
--
-- Parameters: the item and the move's epoch; the version that the copy must be at, and the one it
--   reaches; the counters' deltas; the rules' revision; five tables as JSON arrays of rows.
-- Replay: a constraint error, as for any page that would not move the copy forward.
UPDATE hotrow_items
SET version = $4, rules_revision = $8, available = available + $5, reserved = reserved + $6, sold = sold + $7
WHERE number = $1 AND placement = 'incoming' AND epoch = $2 AND version = $3;

INSERT INTO hotrow_guard SELECT changes() = 1;

INSERT INTO hotrow_orders
SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6, value ->> 7,
       value ->> 8, value ->> 9, value ->> 10, value ->> 11, value ->> 12, value ->> 13, value ->> 14, value ->> 15,
       value ->> 16, value ->> 17
FROM jsonb_each($9) WHERE true
ON CONFLICT (item, id) DO UPDATE
SET status = excluded.status, expires_at = excluded.expires_at, revision = excluded.revision,
    confirmed_reference = excluded.confirmed_reference, updated_at = excluded.updated_at, refunds = excluded.refunds
WHERE revision < excluded.revision;

REPLACE INTO hotrow_standings SELECT $1, value ->> 0, value ->> 1, value ->> 2 FROM jsonb_each($10);

INSERT INTO hotrow_adjustments
SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6, value ->> 7
FROM jsonb_each($11);

INSERT INTO hotrow_ledger
SELECT $1, value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, NULL
FROM jsonb_each($12);

DELETE FROM hotrow_variants WHERE item = $1;

INSERT INTO hotrow_item_revisions SELECT value FROM jsonb_each($13)
