-- For a hot store: one probe for each of its items that may have orders.
SELECT o.id, i.id FROM hotrow_items i
CROSS JOIN hotrow_orders o INDEXED BY hotrow_orders_slot ON o.item = i.number AND o.buyer_hash = $1
WHERE o.id > $2 AND (i.placement <> 'moved' OR i.peer IS NOT NULL) ORDER BY o.id LIMIT $3
