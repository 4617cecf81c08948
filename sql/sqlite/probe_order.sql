-- For a hot store: one probe for each of its items that may have orders.
SELECT o.id, i.id FROM hotrow_items i CROSS JOIN hotrow_orders o ON o.item = i.number AND o.id = $1
WHERE (i.placement <> 'moved' OR i.peer IS NOT NULL)
