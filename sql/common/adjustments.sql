SELECT * FROM hotrow_adjustments WHERE item = $1 AND idempotency_key > $2 ORDER BY idempotency_key LIMIT $3
