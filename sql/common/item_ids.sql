SELECT id FROM hotrow_items WHERE id > $1 ORDER BY id LIMIT $2
