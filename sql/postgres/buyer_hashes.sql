-- The last id in the next page of an item's orders, and the hashes of their buyers as a JSON array.
-- Shaped like orders.sql, for its reason.
SELECT max(id), '[' || string_agg(buyer_hash::text, ',') || ']' FROM (
    SELECT item, id, buyer_hash FROM hotrow_orders WHERE (item, id) > ((SELECT $1), (SELECT $2)) ORDER BY item, id LIMIT $3
) page
WHERE item = $1
