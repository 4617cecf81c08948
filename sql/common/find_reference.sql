SELECT id, (SELECT id FROM hotrow_items WHERE number = o.item) AS item_id FROM hotrow_orders o
WHERE coalesce(confirmed_reference, placed_reference) = $1 AND id > $2 ORDER BY id LIMIT $3
