SELECT number, i.* FROM hotrow_items i WHERE number > $1 ORDER BY number LIMIT $2
