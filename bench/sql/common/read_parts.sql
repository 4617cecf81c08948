-- As read_item.sql, but for the fullest part of the stock, whose number comes in place of the version.
SELECT stock_parts.available, stock_parts.part, orders.id, orders.idempotency_key, orders.created_micros
FROM stock_parts LEFT JOIN orders ON orders.item = stock_parts.item AND orders.buyer = $1
WHERE stock_parts.item = $2
ORDER BY stock_parts.available DESC
LIMIT 1
