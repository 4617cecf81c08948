SELECT request, part, now, (item).*, variants, title, description, held, returned, (found).*
FROM hotrow_read($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
