SELECT id FROM hotrow_items WHERE peer IS NOT NULL LIMIT $1
