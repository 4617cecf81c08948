SELECT id, (SELECT id FROM hotrow_items WHERE number = o.item) AS item_id FROM hotrow_references o FORCE INDEX (hotrow_references_text)
WHERE reference = CAST($1 AS BINARY) AND id > $2 ORDER BY id LIMIT $3
