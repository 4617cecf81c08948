SELECT * FROM hotrow_adjustments WHERE item BETWEEN $1 AND $2 ORDER BY item, idempotency_key LIMIT $3
