-- A batch from the stream. It commits whole, so a writer that restarts can find its place by the last id.
INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
SELECT * FROM JSON_TABLE($1, '$[*]' COLUMNS (
    id BIGINT PATH '$[0]', item VARCHAR(255) PATH '$[1]', buyer VARCHAR(255) PATH '$[2]',
    idempotency_key VARCHAR(255) PATH '$[3]', unit_price BIGINT PATH '$[4]', created_micros BIGINT PATH '$[5]'
)) AS batch
