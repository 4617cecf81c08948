-- hotrow's orders for item $1 with ids above $2, and the units that each keeps out of stock.
SELECT id, CASE WHEN status IN ('reserved', 'confirmed') THEN quantity ELSE 0 END
FROM hotrow_orders
WHERE item = (SELECT number FROM hotrow_items WHERE hotrow_items.id = $1) AND id > $2
