UPDATE items SET available = $1 WHERE id = $2
