-- A batch from the stream. It commits whole, so a writer that restarts can find its place by the last id.
INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::bigint[])
