-- Compares and sets the placement of some items. Every step of a move is one of these, or is fenced by one.
--
-- Parameters: the items; the placement, epoch and (if not NULL) version that each must have; what it gets.
-- Locks: the hot row, so it falls between two batches. Replay: changes no row, or sets the same again.
UPDATE hotrow_items
SET placement = $5, epoch = $6, peer = $7, lease_until = $8, pace = $9
WHERE number IN (SELECT value ->> 0 FROM jsonb_each($1)) AND placement = $2 AND epoch = $3 AND version = coalesce($4, version)
