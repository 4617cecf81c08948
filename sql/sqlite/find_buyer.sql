-- For `normal`, which has an index for it.
SELECT id, (SELECT id FROM hotrow_items WHERE number = o.item) AS item_id FROM hotrow_orders o
WHERE buyer_hash = $1 AND id > $2 AND quantity > 0 ORDER BY id LIMIT $3
