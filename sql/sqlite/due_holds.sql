-- The holds after the hold ($1, $2) through the hold ($3, $4): of the item $5 or, if that is NULL, of all but the
-- items in $6. Reads the index of holds only.
SELECT expires_at, id, item FROM hotrow_holds
WHERE (expires_at, id) > ($1, $2) AND (expires_at, id) <= ($3, $4)
  AND coalesce(item = $5, item NOT IN (SELECT value ->> 0 FROM jsonb_each($6)))
ORDER BY expires_at, id LIMIT $7
