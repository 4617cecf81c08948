-- The holds after the hold ($1, $2) through the hold ($3, $4): of the item $5 or, if that is NULL, of all but the
-- items in $6. Reads the index of holds only.
SELECT expires_at, id, item FROM hotrow_holds
WHERE expires_at >= $1 AND (expires_at > $1 OR id > $2) AND expires_at <= $3 AND (expires_at < $3 OR id <= $4)
  AND coalesce(item = $5, INSTR(CAST($6 AS BINARY), CONCAT('[', item, ']')) = 0)
ORDER BY expires_at, id LIMIT $7
