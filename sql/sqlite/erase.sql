-- Gives some of a buyer's orders new names, and takes them out of the buyer's standing.
--
-- Parameters: the item, its epoch and its rules' revision; the time and the events of the ledger entry; the buyer, and
--   what these orders add to their standing; whether their first order is among them, which must go last; a JSON array
--   of rows.
-- Guards: no move has begun, so no store has a copy. Raising the rules' revision fails every batch that was
--   decided before, which could write an old reference again.
-- Replay: a constraint error.
UPDATE hotrow_orders AS o
SET buyer_hash = e.value ->> 3, slot = 0, buyer = e.value ->> 4, idempotency_key = e.value ->> 4, refunds = e.value ->> 5,
    placed_reference = NULL, confirmed_reference = NULL
FROM jsonb_each($10) e
WHERE o.item = e.value ->> 0 AND o.id = e.value ->> 1 AND o.revision = e.value ->> 2;

INSERT INTO hotrow_guard SELECT changes() = json_array_length($10);

UPDATE hotrow_items SET version = version + 1, rules_revision = rules_revision + 1
WHERE number = $1 AND placement = 'active' AND peer IS NULL AND epoch = $2 AND rules_revision = $3;

INSERT INTO hotrow_guard SELECT changes() = 1;

INSERT INTO hotrow_ledger SELECT number, version, $4, 0, 0, 0, $5, NULL FROM hotrow_items WHERE number = $1;

UPDATE hotrow_standings SET held = held - $7, returned = returned - $8 WHERE item = $1 AND buyer = $6;

DELETE FROM hotrow_standings WHERE item = $1 AND buyer = $6 AND held = 0 AND returned = 0;

INSERT INTO hotrow_guard SELECT $9 = 0 OR NOT EXISTS (SELECT 1 FROM hotrow_standings WHERE item = $1 AND buyer = $6)
