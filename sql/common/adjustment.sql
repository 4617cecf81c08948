SELECT * FROM hotrow_adjustments WHERE item = $1 AND idempotency_key = $2
