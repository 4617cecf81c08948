-- A batch from the stream. A writer that could restart would also pay to skip the orders already stored.
INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
SELECT * FROM JSON_TABLE($1, '$[*]' COLUMNS (
    id BIGINT PATH '$[0]', item VARCHAR(255) PATH '$[1]', buyer VARCHAR(255) PATH '$[2]',
    idempotency_key VARCHAR(255) PATH '$[3]', unit_price BIGINT PATH '$[4]', created_micros BIGINT PATH '$[5]'
)) AS batch
