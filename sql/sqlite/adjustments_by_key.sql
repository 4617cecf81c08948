SELECT * FROM hotrow_adjustments WHERE item = $1 AND idempotency_key IN (SELECT value ->> 0 FROM jsonb_each($2))
