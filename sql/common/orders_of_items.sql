SELECT * FROM hotrow_orders WHERE item BETWEEN $1 AND $2 ORDER BY item, id LIMIT $3
