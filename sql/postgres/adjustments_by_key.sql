-- OFFSET 0 keeps it one probe of the primary key for each key.
SELECT a.* FROM unnest($2) wanted (key)
CROSS JOIN LATERAL (SELECT * FROM hotrow_adjustments WHERE item = $1 AND idempotency_key = wanted.key OFFSET 0) a
