-- A page of an item's orders by id.
--
-- The statistics take a new hot item for a small one, and every page would then sort all of its orders.
-- So the inner query hides its values and has no upper bound: the planner expects many rows and walks
-- the key. On the last page, the next item's rows fill the limit and are dropped.
SELECT * FROM (
    SELECT * FROM hotrow_orders WHERE (item, id) > ((SELECT $1), (SELECT $2)) ORDER BY item, id LIMIT $3
) page
WHERE item = $1 ORDER BY id
