-- For `normal`, which has an index for it.
SELECT id, (SELECT id FROM hotrow_items WHERE number = o.item) AS item_id FROM hotrow_orders o WHERE id = $1 AND quantity > 0
