-- A page of one buyer's orders by id. `+ 0` keeps the planner off the primary key, where it would
-- walk every order of the item.
SELECT * FROM hotrow_orders
WHERE item = $1 AND id + 0 > $2 AND ($3 IS NULL OR status = $3) AND buyer_hash = $6 AND buyer = $5
ORDER BY id + 0 LIMIT $4
