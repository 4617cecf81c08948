-- Stores the order and then takes a unit, in one statement that commits by itself. $1 to $6 are the order.
-- The update needs the insert's result, so the hot row is locked for the update and the commit alone.
-- The condition is the constraint on `available`: unlike a WHERE, it also undoes the insert.
WITH placed AS (
    INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
    VALUES ($1, $2, $3, $4, $5, $6)
    RETURNING item
)
UPDATE items SET available = available - 1 WHERE id = (SELECT item FROM placed)
RETURNING available
