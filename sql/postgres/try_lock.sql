-- Whether some items' rows could be locked now. Waits for none of them.
SELECT i.number, i.id, i.placement, i.version,
       EXISTS (SELECT FROM hotrow_items WHERE number = i.number FOR NO KEY UPDATE SKIP LOCKED)::integer::bigint
FROM hotrow_items i WHERE i.number = ANY ($1)
