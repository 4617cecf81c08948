SELECT id, available FROM items
