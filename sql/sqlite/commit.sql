-- A lane's COMMIT: one batch for each of some items, all or nothing.
--
-- Parameters: $1 is unused, since the whole file is locked and no row can be taken; then the batches,
--   new orders, changed orders, adjustments and revisions, as JSON arrays of rows.
-- Returns: a row for each batch. A failed guard is a constraint error.
-- Replay: fails on the orders' keys or revisions, the adjustment's key or the rules' revision.
UPDATE hotrow_items
SET available = available + (b.value ->> 4), reserved = reserved + (b.value ->> 5), sold = sold + (b.value ->> 6),
    version = version + 1, rules_revision = rules_revision + (b.value ->> 7)
FROM jsonb_each($2) b
WHERE number = b.value ->> 0
  AND available + (b.value ->> 4) >= 0
  AND available = coalesce(b.value ->> 3, available)
  AND rules_revision = b.value ->> 1
  AND placement = 'active'
  AND (SELECT now FROM hotrow_clock) < b.value ->> 2;

INSERT INTO hotrow_guard SELECT changes() = json_array_length($2);

INSERT INTO hotrow_orders
SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6, value ->> 7,
       value ->> 8, value ->> 9, value ->> 10, value ->> 11, value ->> 12, 0, NULL, value ->> 10
FROM jsonb_each($3);

UPDATE hotrow_orders AS o
SET status = c.value ->> 2, expires_at = c.value ->> 3, revision = c.value ->> 4,
    confirmed_reference = c.value ->> 5, updated_at = c.value ->> 6
FROM jsonb_each($4) c
WHERE o.item = c.value ->> 0 AND o.id = c.value ->> 1 AND o.revision = (c.value ->> 4) - 1;

INSERT INTO hotrow_guard SELECT changes() = json_array_length($4);

INSERT INTO hotrow_adjustments
SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5 FROM jsonb_each($5);

INSERT INTO hotrow_revisions SELECT value FROM jsonb_each($6);

INSERT INTO hotrow_ledger
SELECT number, version, b.value ->> 8, b.value ->> 4, b.value ->> 5, b.value ->> 6, b.value ->> 9
FROM jsonb_each($2) b CROSS JOIN hotrow_items ON number = b.value ->> 0;

SELECT number, version, available, reserved, sold
FROM jsonb_each($2) b CROSS JOIN hotrow_items ON number = b.value ->> 0
