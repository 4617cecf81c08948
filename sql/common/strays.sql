-- Among the next $2 items after number $1: the first that has lost its row, and the last of all.
-- Every item has a row of details, which makes this cheap to tell.
SELECT min(CASE WHEN deleted_at IS NULL AND (SELECT number FROM hotrow_items WHERE number = d.item) IS NULL THEN item END),
       max(item)
FROM (SELECT item, deleted_at FROM hotrow_details WHERE item > $1 ORDER BY item LIMIT $2) d
