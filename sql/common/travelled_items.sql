-- The items here that have been part of a move. Scans the items.
SELECT id FROM hotrow_items WHERE id > $1 AND epoch > 0 ORDER BY id LIMIT $2
