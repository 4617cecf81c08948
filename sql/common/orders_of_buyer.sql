-- Some orders of the buyers with one hash, from the slot index.
SELECT * FROM hotrow_orders WHERE item = $1 AND buyer_hash = $2 ORDER BY slot LIMIT $3
