-- Deletes one page of an item that has moved away or been deleted: a range of orders, a range of the ledger, and
-- some adjustments and standings.
--
-- Parameters: the item and the move's epoch; the orders after $3 through $4; the version to start after; the page's size.
-- Returns: 0 once no adjustment or standing is left. A constraint error unless the row is `moved` or `deleted` at this epoch.
-- Replay: deletes the next adjustments and standings, if any.
INSERT INTO hotrow_guard
SELECT EXISTS (SELECT 1 FROM hotrow_items WHERE number = $1 AND placement IN ('moved', 'deleted') AND epoch = $2);

DELETE FROM hotrow_orders WHERE item = $1 AND id > $3 AND id <= $4;

DELETE FROM hotrow_ledger WHERE item = $1 AND version > $5 AND version <= $5 + $6;

DELETE FROM hotrow_standings
WHERE item = $1 AND buyer IN (SELECT buyer FROM hotrow_standings WHERE item = $1 LIMIT $6);

DELETE FROM hotrow_adjustments
WHERE item = $1 AND idempotency_key IN (SELECT idempotency_key FROM hotrow_adjustments WHERE item = $1 LIMIT $6);

SELECT changes() + EXISTS (SELECT 1 FROM hotrow_standings WHERE item = $1)
