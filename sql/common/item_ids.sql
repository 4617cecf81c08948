-- From $1 on, without $3. SQLite would seek to only one of two lower bounds.
SELECT id FROM hotrow_items WHERE id >= $1 AND id <> $3 ORDER BY id LIMIT $2
