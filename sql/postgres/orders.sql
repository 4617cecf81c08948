-- A page of an item's orders by id, of one status or (if $3 is NULL) of any.
--
-- The statistics take a new hot item for a small one, and every page would then sort all of its orders.
-- The subqueries and the coalesce hide the values, so the planner expects many rows and walks the key.
SELECT * FROM hotrow_orders
WHERE (item, id) > ((SELECT $1), (SELECT $2)) AND item <= (SELECT $1) AND coalesce(status = $3, true)
ORDER BY item, id LIMIT $4
