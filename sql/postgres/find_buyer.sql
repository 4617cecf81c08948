-- For `normal`, which has an index for it. With an equality, a frequent buyer would be sought along the index of ids.
SELECT id, (SELECT id FROM hotrow_items WHERE number = o.item) AS item_id FROM hotrow_orders o
WHERE (buyer_hash, id) > ($1, $2) AND buyer_hash <= $1 AND quantity > 0 ORDER BY buyer_hash, id LIMIT $3
