-- A lane's COMMIT: one batch for each of some items, all or nothing.
--
-- Parameters: $1 is unused, since the whole file is locked and no row can be; whether to skip repeats;
--   the first and last id of the batch that must have committed before this one, if any; then the
--   batches, new orders, changed orders, changes of variants and of standings, adjustments and revisions,
--   as JSON arrays of rows. A row of $6 has what a batch's orders share, and then the orders.
--   A row may end early, and NULL stands for the usual value.
--   Only a lone batch skips repeats or follows another.
-- Returns: a row for each batch. A failed guard is a constraint error.
-- Replay: fails on the orders' keys or revisions, the adjustment's key or the rules' revision.
INSERT INTO hotrow_guard
SELECT $3 IS NULL OR EXISTS (SELECT 1 FROM hotrow_orders WHERE item = $5 ->> '$[0][0]' AND id BETWEEN $3 AND $4);

-- A repeat is a first order whose slot holds the same order under another id.
INSERT INTO hotrow_repeats
SELECT n.value ->> 0, o.quantity * (SELECT $6 ->> '$[0][4]' = 'reserved'), o.quantity * (SELECT $6 ->> '$[0][4]' <> 'reserved')
FROM jsonb_each($6, '$[0][6]') n
CROSS JOIN hotrow_orders o INDEXED BY hotrow_orders_slot
    ON o.item = (SELECT $5 ->> '$[0][0]') AND o.buyer_hash = n.value ->> 1 AND o.slot = coalesce(n.value ->> 5, 0)
WHERE $2 AND o.id <> n.value ->> 0 AND o.slot < 65536 AND o.buyer = n.value ->> 2
  AND o.idempotency_key = n.value ->> 3 AND o.quantity = coalesce(n.value ->> 4, 1);

WITH shared (item, unit_price, currency, created_at, status, expires_at, orders) AS MATERIALIZED (
    SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, jsonb_extract(value, '$[6]')
    FROM jsonb_each($6)
)
INSERT INTO hotrow_orders
SELECT item, value ->> 0, value ->> 1, coalesce(value ->> 5, 0), coalesce(value ->> 4, 1), unit_price, created_at,
       expires_at, 0, created_at, status, currency, value ->> 2, value ->> 3, value ->> 6, NULL,
       value ->> 7, NULL
FROM shared CROSS JOIN jsonb_each(orders) WHERE true
ON CONFLICT DO NOTHING;

-- Each order was inserted or is a repeat, and not all are repeats.
INSERT INTO hotrow_guard
SELECT changes() + (SELECT count(*) FROM hotrow_repeats) = sent AND (changes() > 0 OR sent = 0)
FROM (SELECT sum(value ->> 9) AS sent FROM jsonb_each($5));

UPDATE hotrow_orders AS o
SET status = c.value ->> 2, revision = c.value ->> 3, updated_at = c.value ->> 4, expires_at = c.value ->> 5,
    confirmed_reference = c.value ->> 6, refunds = c.value ->> 7
FROM jsonb_each($7) c
WHERE o.item = c.value ->> 0 AND o.id = c.value ->> 1 AND o.revision = (c.value ->> 3) - 1;

INSERT INTO hotrow_guard SELECT changes() = json_array_length($7);

UPDATE hotrow_variants AS v
SET available = available + (c.value ->> 2), reserved = reserved + (c.value ->> 3), sold = sold + (c.value ->> 4)
FROM jsonb_each($8) c
WHERE v.item = c.value ->> 0 AND v.number = c.value ->> 1
  AND (available IS NULL OR available + (c.value ->> 2) >= 0 AND available = coalesce(c.value ->> 5, available));

INSERT INTO hotrow_guard SELECT changes() = json_array_length($8);

INSERT INTO hotrow_standings SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3 FROM jsonb_each($9) WHERE true
ON CONFLICT (item, buyer) DO UPDATE SET held = held + excluded.held, returned = returned + excluded.returned;

INSERT INTO hotrow_guard
SELECT false FROM jsonb_each($9) c CROSS JOIN hotrow_standings s ON s.item = c.value ->> 0 AND s.buyer = c.value ->> 1
WHERE s.held > c.value ->> 4;

INSERT INTO hotrow_adjustments
SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6, value ->> 7
FROM jsonb_each($10);

UPDATE hotrow_items AS i
SET available = available + (b.value ->> 3) + r.reserved + r.sold, reserved = i.reserved + (b.value ->> 4) - r.reserved,
    sold = i.sold + (b.value ->> 5) - r.sold, version = version + 1, rules_revision = rules_revision + (b.value ->> 6)
FROM jsonb_each($5) b, hotrow_repeated r
WHERE number = b.value ->> 0
  AND available + (b.value ->> 3) + r.reserved + r.sold >= 0
  AND available = coalesce(b.value ->> 10, available)
  AND rules_revision = b.value ->> 1
  AND placement = 'active'
  AND (SELECT now FROM hotrow_clock) < b.value ->> 2;

INSERT INTO hotrow_guard SELECT changes() = json_array_length($5);

INSERT INTO hotrow_item_revisions SELECT value FROM jsonb_each($11);

INSERT INTO hotrow_ledger
SELECT number, version, b.value ->> 7, (b.value ->> 3) + r.reserved + r.sold, (b.value ->> 4) - r.reserved,
       (b.value ->> 5) - r.sold, b.value ->> 8, r.ids
FROM hotrow_repeated r CROSS JOIN jsonb_each($5) b CROSS JOIN hotrow_items ON number = b.value ->> 0;

DELETE FROM hotrow_repeats WHERE $2;

SELECT number, i.version, i.available, i.reserved, i.sold, l.repeats
FROM jsonb_each($5) b
CROSS JOIN hotrow_items i ON number = b.value ->> 0
CROSS JOIN hotrow_ledger l ON l.item = number AND l.version = i.version
