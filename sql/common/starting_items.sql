-- The items on sale here whose sale starts between $1 and $2, the soonest first.
SELECT id FROM hotrow_items
WHERE starts_at BETWEEN $1 AND $2 AND placement = 'active' AND available > 0
ORDER BY starts_at, id LIMIT $3
