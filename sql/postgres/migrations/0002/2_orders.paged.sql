-- Copies the orders that follow the last one copied. Each takes the first slot of its range.
WITH last AS (SELECT item, id FROM hotrow_orders ORDER BY item DESC, id DESC LIMIT 1)
INSERT INTO hotrow_orders
SELECT item, id, hotrow_hash((SELECT deployment FROM hotrow_identity), buyer),
       CASE WHEN slot_key = '' AND slot_number = 0 THEN 0
            ELSE (hotrow_hash((SELECT deployment FROM hotrow_identity), idempotency_key) / 65536 + 1) * 65536 END,
       quantity, unit_price, created_at, expires_at, revision, updated_at, status, currency, buyer, idempotency_key,
       placed_reference, confirmed_reference
FROM hotrow_orders_1
WHERE (item, id) > (coalesce((SELECT item FROM last), -1), coalesce((SELECT id FROM last), -1))
ORDER BY item, id LIMIT $1;
