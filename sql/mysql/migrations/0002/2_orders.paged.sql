-- Copies the orders that follow the last one copied. Each takes the first slot of its range.
-- A hash is the first 60 bits of SHA-256. Without an identity it is NULL, and the migration fails.
SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',
    @deployment = (SELECT deployment FROM hotrow_identity),
    @item = COALESCE((SELECT MAX(item) FROM hotrow_orders), -1) //
SET @id = COALESCE((SELECT MAX(id) FROM hotrow_orders WHERE item = @item), -1) //

INSERT INTO hotrow_orders (
    item, id, buyer_hash, slot, quantity, unit_price, created_at, expires_at, revision, updated_at, status, currency,
    buyer, idempotency_key, placed_reference, confirmed_reference
)
SELECT item, id, CAST(CONV(LEFT(SHA2(CONCAT(@deployment, buyer), 256), 15), 16, 10) AS SIGNED),
       IF(LENGTH(slot_key) = 0 AND slot_number = 0, 0,
          (CAST(CONV(LEFT(SHA2(CONCAT(@deployment, idempotency_key), 256), 11), 16, 10) AS SIGNED) + 1) * 65536),
       quantity, unit_price, created_at, expires_at, revision, updated_at, status, currency,
       buyer, idempotency_key, placed_reference, confirmed_reference
FROM hotrow_orders_1 FORCE INDEX (PRIMARY)
WHERE item > @item OR (item = @item AND id > @id)
ORDER BY item, id LIMIT $1 //
