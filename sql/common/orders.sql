-- A page of an item's orders by id, of one status or (if $3 is NULL) of any.
SELECT * FROM hotrow_orders
WHERE item = $1 AND id > $2 AND ($3 IS NULL OR status = $3)
ORDER BY id LIMIT $4
