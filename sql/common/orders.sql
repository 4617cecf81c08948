-- A page of an item's orders by id.
SELECT * FROM hotrow_orders WHERE item = $1 AND id > $2 ORDER BY id LIMIT $3
