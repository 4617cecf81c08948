-- A page of one buyer's orders by id. Left to itself, the planner would walk every order of the item.
SELECT * FROM hotrow_orders INDEXED BY hotrow_orders_slot
WHERE item = $1 AND id > $2 AND ($3 IS NULL OR status = $3) AND buyer_hash = $6 AND buyer = $5
ORDER BY id LIMIT $4
