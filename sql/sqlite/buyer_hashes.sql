-- The last id in the next page of an item's orders, and the hashes of their buyers as a JSON array.
SELECT max(id), json_group_array(buyer_hash)
FROM (SELECT id, buyer_hash FROM hotrow_orders NOT INDEXED WHERE item = $1 AND id > $2 ORDER BY id LIMIT $3) page
