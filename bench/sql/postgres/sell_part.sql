-- As sell.sql, but the unit comes from part $7 of the item's stock.
WITH placed AS (
    INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
    VALUES ($1, $2, $3, $4, $5, $6)
    RETURNING item
)
UPDATE stock_parts SET available = available - 1 WHERE item = (SELECT item FROM placed) AND part = $7
RETURNING available
