INSERT INTO units (item, unit)
SELECT * FROM JSON_TABLE($1, '$[*]' COLUMNS (item VARCHAR(255) PATH '$[0]', unit BIGINT PATH '$[1]')) AS batch
