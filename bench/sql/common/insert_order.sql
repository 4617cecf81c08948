INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
VALUES ($1, $2, $3, $4, $5, $6)
