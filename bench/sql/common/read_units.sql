-- As read_item.sql, but in place of the stock comes the number of any unsold unit. Units count from 1.
SELECT COALESCE((SELECT MAX(unit) FROM units WHERE units.item = items.id), 0),
       items.version, orders.id, orders.idempotency_key, orders.created_micros
FROM items LEFT JOIN orders ON orders.item = items.id AND orders.buyer = $1
WHERE items.id = $2
