SELECT a.* FROM JSON_TABLE($2, '$[*]' COLUMNS (idempotency_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[0]')) wanted
STRAIGHT_JOIN hotrow_adjustments a FORCE INDEX (PRIMARY)
    ON a.item = $1 AND a.idempotency_key = CAST(wanted.idempotency_key AS BINARY)
