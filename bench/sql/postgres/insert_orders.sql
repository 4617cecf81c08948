-- A batch from the stream. A writer that could restart would also pay to skip the orders already stored.
INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::bigint[])
