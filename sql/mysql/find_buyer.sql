-- For `normal`, which has an index for it.
SELECT id, (SELECT id FROM hotrow_items WHERE number = o.item) AS item_id FROM hotrow_orders o FORCE INDEX (hotrow_orders_any_buyer)
WHERE buyer_hash = $1 AND id > $2 ORDER BY id LIMIT $3
