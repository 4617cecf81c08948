-- How many of an item's orders the next page holds, and its last id. In pages, so that no count times out.
SELECT count(*), max(id) FROM (SELECT id FROM hotrow_orders WHERE item = $1 AND id > $2 ORDER BY id LIMIT $3) page
