-- Compares and sets the placement of some items. Every step of a move is one of these, or is fenced by one.
--
-- Parameters: the items; the placement, epoch and (if not NULL) version that each must have; what it gets.
-- Locks: the hot row, so it falls between two batches. Replay: changes no row, or sets the same again.
UPDATE JSON_TABLE($1, '$[*]' COLUMNS (item BIGINT PATH '$[0]')) wanted
STRAIGHT_JOIN hotrow_items FORCE INDEX (PRIMARY) ON number = wanted.item
SET placement = $5, epoch = $6, peer = $7, lease_until = $8, pace = $9
WHERE placement = $2 AND epoch = $3 AND version = coalesce($4, version)
