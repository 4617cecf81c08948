SELECT * FROM hotrow_standings WHERE item = $1 AND buyer > $2 ORDER BY buyer LIMIT $3
