SELECT id FROM hotrow_items WHERE id > $1 AND placement IN ('active', 'frozen') ORDER BY id LIMIT $2
