-- Takes a unit and stores the order, in one statement that commits by itself. Returns a row if it did.
-- $1 to $6 are the order. $7 is the version that the item must still have.
WITH taken AS (
    UPDATE items SET available = available - 1, version = version + 1
    WHERE id = $2 AND available >= 1 AND version = $7
    RETURNING id
)
INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
SELECT $1, id, $3, $4, $5, $6 FROM taken
RETURNING id
