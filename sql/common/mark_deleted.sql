-- The commit point of a deletion, on the owner, whose name is $2. $3 says whether confirmed orders may go too.
-- Locks: the hot row, so it falls between two batches. Replay: changes no row.
UPDATE hotrow_items
SET placement = 'deleted', peer = $2, lease_until = NULL, pace = NULL
WHERE number = $1 AND placement IN ('active', 'frozen') AND reserved = 0 AND (sold = 0 OR $3 = 1)
