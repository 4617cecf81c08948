SELECT * FROM hotrow_ledger WHERE item BETWEEN $1 AND $2 ORDER BY item, version LIMIT $3
