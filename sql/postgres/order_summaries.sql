-- Shaped like orders.sql, for its reason.
SELECT id, buyer, quantity, reference, variant_lines, refunds FROM (
    SELECT item, id, buyer, quantity, coalesce(confirmed_reference, placed_reference) AS reference, variant_lines, refunds
    FROM hotrow_orders WHERE (item, id) > ((SELECT $1), (SELECT $2)) ORDER BY item, id LIMIT $3
) page
WHERE item = $1 ORDER BY item, id
