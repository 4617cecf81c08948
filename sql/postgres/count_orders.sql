-- How many of an item's orders the next page holds, and its last id. Shaped like orders.sql, for its reason.
SELECT count(*), max(id) FROM (
    SELECT item, id FROM hotrow_orders WHERE (item, id) > ((SELECT $1), (SELECT $2)) ORDER BY item, id LIMIT $3
) page
WHERE item = $1
