INSERT INTO items (id, available)
SELECT * FROM JSON_TABLE($1, '$[*]' COLUMNS (id VARCHAR(255) PATH '$[0]', available BIGINT PATH '$[1]')) AS batch
