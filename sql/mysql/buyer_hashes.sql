-- The last id in the next page of an item's orders, and the hashes of their buyers as a JSON array.
SELECT max(id), CONCAT('[', GROUP_CONCAT(buyer_hash), ']')
FROM (SELECT id, buyer_hash FROM hotrow_orders FORCE INDEX (PRIMARY) WHERE item = $1 AND id > $2 ORDER BY id LIMIT $3) page
