-- Deletes a unit that nobody has locked and stores the order. Returns a row if it did.
-- $1 to $6 are the order. The search starts at unit $7, past the dead rows of those already sold.
WITH taken AS (
    DELETE FROM units
    WHERE ctid = (SELECT ctid FROM units WHERE item = $2 AND unit >= $7 ORDER BY unit LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING item
)
INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
SELECT $1, item, $3, $4, $5, $6 FROM taken
RETURNING id
