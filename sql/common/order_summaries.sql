SELECT id, buyer, quantity, coalesce(confirmed_reference, placed_reference), variant_lines, refunds
FROM hotrow_orders WHERE item = $1 AND id > $2 ORDER BY id LIMIT $3
