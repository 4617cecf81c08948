-- How many of an item's orders the next page holds, and its last id. The values are hidden as in orders.sql.
SELECT count(*), max(id) FROM (
    SELECT id FROM hotrow_orders
    WHERE (item, id) > ((SELECT $1), (SELECT $2)) AND item <= (SELECT $1)
    ORDER BY item, id LIMIT $3
) page
