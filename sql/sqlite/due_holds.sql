-- A page of the holds that are due at $1, after the hold ($2, $3): of the item $4 or, if that is NULL, of all
-- but the items in $5. Reads the index of holds only.
SELECT expires_at, id, item FROM hotrow_holds
WHERE expires_at <= $1 AND (expires_at, id) > ($2, $3)
  AND coalesce(item = $4, item NOT IN (SELECT value ->> 0 FROM jsonb_each($5)))
ORDER BY expires_at, id LIMIT $6
