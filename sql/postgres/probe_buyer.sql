-- For a hot store: one probe for each of its items that may have orders.
SELECT o.id, i.id FROM hotrow_items i
CROSS JOIN LATERAL (
    SELECT id FROM hotrow_orders WHERE item = i.number AND buyer_hash BETWEEN $1 AND $1 ORDER BY buyer_hash, slot OFFSET 0
) o
WHERE o.id > $2 AND (i.placement <> 'moved' OR i.peer IS NOT NULL) ORDER BY o.id LIMIT $3
