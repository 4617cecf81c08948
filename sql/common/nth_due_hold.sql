-- Of the holds after the hold ($1, $2) that are due at $3, the one at position $4, from 0.
SELECT expires_at, id FROM hotrow_holds
WHERE (expires_at, id) > ($1, $2) AND expires_at <= $3
ORDER BY expires_at, id LIMIT 1 OFFSET $4
