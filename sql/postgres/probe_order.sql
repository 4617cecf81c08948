-- For a hot store: one probe for each of its items that may have orders.
-- Only the primary key has this order of rows, so the plan does not depend on statistics.
SELECT o.id, i.id FROM hotrow_items i
CROSS JOIN LATERAL (SELECT item, id FROM hotrow_orders WHERE (item, id) >= (i.number, $1) ORDER BY item, id LIMIT 1) o
WHERE o.item = i.number AND o.id = $1 AND (i.placement <> 'moved' OR i.peer IS NOT NULL)
