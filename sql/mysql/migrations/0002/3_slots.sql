-- Stops at a duplicate key unless all orders were copied. A client that goes on after an error then
-- neither drops the old table nor records the version.
SET @is_unfinished = TRUE //
SET @is_unfinished = (SELECT COUNT(*) FROM hotrow_orders) < (SELECT COUNT(*) FROM hotrow_orders_1) //
INSERT INTO hotrow_schema SELECT 1 FROM DUAL WHERE @is_unfinished //

SET @change = IF(@is_unfinished, 'DO 0', 'DROP TABLE hotrow_orders_1') //
PREPARE change_once FROM @change //
EXECUTE change_once //

-- Orders whose hashes collide take the slots of their range in turn.
UPDATE (
    SELECT * FROM (
        SELECT item, id, ROW_NUMBER() OVER (PARTITION BY buyer_hash, item, slot DIV 65536 ORDER BY id) - 1 AS earlier
        FROM hotrow_orders
    ) numbered
    WHERE earlier > 0
) ranked
STRAIGHT_JOIN hotrow_orders o ON o.item = ranked.item AND o.id = ranked.id
SET o.slot = o.slot DIV 65536 * 65536 + ranked.earlier //

REPLACE INTO hotrow_standings
SELECT item, buyer, SUM(IF(status IN ('reserved', 'confirmed'), quantity, 0)), SUM(status NOT IN ('reserved', 'confirmed'))
FROM hotrow_orders WHERE slot >= 65536 GROUP BY item, buyer //
