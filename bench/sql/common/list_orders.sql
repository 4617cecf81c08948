SELECT item, id FROM orders WHERE id > $1
