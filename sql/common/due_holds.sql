-- A page of the holds that are due at $1, after the hold ($2, $3). Reads the index of holds only.
-- The item's id is NULL where this store has only a copy of it.
SELECT h.expires_at, h.id, (SELECT i.id FROM hotrow_items i WHERE i.number = h.item AND i.placement IN ('active', 'frozen'))
FROM hotrow_holds h
WHERE h.expires_at <= $1 AND h.expires_at >= $2 AND (h.expires_at > $2 OR h.id > $3)
ORDER BY h.expires_at, h.id LIMIT $4
