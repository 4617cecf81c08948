-- A page of an item's adjustments, after the one of the time $2 with the key $3.
SELECT * FROM hotrow_adjustments
WHERE item = $1 AND created_at >= $2 AND (created_at > $2 OR idempotency_key > $3)
ORDER BY created_at, idempotency_key LIMIT $4
