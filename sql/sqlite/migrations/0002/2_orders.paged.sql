-- Copies the orders that follow the last one copied. Each takes the first slot of its range.
-- SQLite has no SHA-256, so hotrow lends it `hotrow_hash`.
WITH last AS (SELECT item, id FROM hotrow_orders ORDER BY item DESC, id DESC LIMIT 1)
INSERT INTO hotrow_orders
SELECT item, id, hotrow_hash((SELECT deployment FROM hotrow_identity), buyer),
       iif(slot_key = '' AND slot_number = 0, 0,
           (hotrow_hash((SELECT deployment FROM hotrow_identity), idempotency_key) / 65536 + 1) * 65536),
       quantity, unit_price, created_at, expires_at, revision, updated_at, status, currency, buyer, idempotency_key,
       placed_reference, confirmed_reference, NULL, NULL
FROM hotrow_orders_1
WHERE (item, id) > (coalesce((SELECT item FROM last), -1), coalesce((SELECT id FROM last), -1))
ORDER BY item, id LIMIT $1;
