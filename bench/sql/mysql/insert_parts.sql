INSERT INTO stock_parts (item, part, available)
SELECT * FROM JSON_TABLE($1, '$[*]' COLUMNS (
    item VARCHAR(255) PATH '$[0]', part BIGINT PATH '$[1]', available BIGINT PATH '$[2]'
)) AS batch
