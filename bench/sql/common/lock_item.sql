SELECT available FROM items WHERE id = $1 FOR UPDATE
