SELECT * FROM hotrow_standings WHERE item BETWEEN $1 AND $2 ORDER BY item, buyer LIMIT $3
