-- An item's stock and version, and the buyer's order if there is one. Takes no lock.
SELECT items.available, items.version, orders.id, orders.idempotency_key, orders.created_micros
FROM items LEFT JOIN orders ON orders.item = items.id AND orders.buyer = $1
WHERE items.id = $2
