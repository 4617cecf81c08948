-- Of an item's orders after $2 through $3, the first that have the status $4 and the buyer $5. NULL matches any.
SELECT * FROM hotrow_orders
WHERE item = $1 AND id > $2 AND id <= $3 AND coalesce(status = $4, true) AND coalesce(buyer = $5, true)
ORDER BY id LIMIT $6
