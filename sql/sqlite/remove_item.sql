-- The last step of a deletion in one store: removes the item's row, and marks its number as used.
--
-- Parameters: the item, and whether the caller has purged it here. If not, it is to have no row.
-- Replay: changes nothing that matters. A constraint error if the item still has a row.
DELETE FROM hotrow_pins WHERE id = (SELECT id FROM hotrow_items WHERE number = $1);

DELETE FROM hotrow_items WHERE number = $1 AND placement = 'deleted' AND $2 = 1;

INSERT INTO hotrow_guard SELECT NOT EXISTS (SELECT 1 FROM hotrow_items WHERE number = $1);

DELETE FROM hotrow_variants WHERE item = $1;

REPLACE INTO hotrow_details (item, deleted_at) SELECT $1, now FROM hotrow_clock
