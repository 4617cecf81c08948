-- Fails on a duplicate key unless all orders were copied. The rollback saves the old table from a
-- client that goes on after an error.
INSERT OR ROLLBACK INTO hotrow_schema SELECT 1 WHERE (SELECT count(*) FROM hotrow_orders) <> (SELECT count(*) FROM hotrow_orders_1);

DROP TABLE hotrow_orders_1;

-- Orders whose hashes collide take the slots of their range in turn.
UPDATE hotrow_orders AS o
SET slot = o.slot + ranked.earlier
FROM (
    SELECT * FROM (
        SELECT item, id, row_number() OVER (PARTITION BY buyer_hash, item, slot ORDER BY id) - 1 AS earlier
        FROM hotrow_orders
    )
    WHERE earlier > 0
) ranked
WHERE o.item = ranked.item AND o.id = ranked.id;

INSERT INTO hotrow_standings
SELECT item, buyer, sum(iif(status IN ('reserved', 'confirmed'), quantity, 0)), sum(status NOT IN ('reserved', 'confirmed'))
FROM hotrow_orders WHERE slot >= 65536 GROUP BY item, buyer;
