SELECT item, id FROM orders
