-- Readies the purged row of an item that is coming back for a copy from version 0, under epoch $2.
-- Replay: changes no row.
UPDATE hotrow_items
SET placement = 'incoming', epoch = $2, peer = $3, version = 0, available = first_stock, reserved = 0, sold = 0
WHERE number = $1 AND placement = 'moved' AND peer IS NULL AND epoch < $2
