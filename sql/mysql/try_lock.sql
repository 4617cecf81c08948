-- Whether some items' rows could be locked now. Waits for none of them.
SELECT i.number, i.id, i.placement, i.version,
       (SELECT version FROM hotrow_items WHERE number = wanted.item FOR UPDATE SKIP LOCKED) IS NOT NULL
FROM JSON_TABLE($1, '$[*]' COLUMNS (item BIGINT PATH '$[0]')) wanted
STRAIGHT_JOIN hotrow_items i FORCE INDEX (PRIMARY) ON i.number = wanted.item
