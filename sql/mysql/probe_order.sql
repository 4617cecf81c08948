-- For a hot store: one probe for each of its items that may have orders.
SELECT o.id, i.id FROM hotrow_items i
STRAIGHT_JOIN hotrow_orders o FORCE INDEX (PRIMARY) ON o.item = i.number AND o.id = $1
WHERE (i.placement <> 'moved' OR i.peer IS NOT NULL)
