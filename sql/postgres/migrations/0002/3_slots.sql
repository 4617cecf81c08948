SET LOCAL enable_sort = on;

DO $$ BEGIN
    IF (SELECT count(*) FROM hotrow_orders) <> (SELECT count(*) FROM hotrow_orders_1) THEN
        RAISE 'not all orders were copied';
    END IF;
END $$;

DROP TABLE hotrow_orders_1;
DROP FUNCTION hotrow_hash;

-- Orders whose hashes collide take the slots of their range in turn.
UPDATE hotrow_orders o
SET slot = o.slot + ranked.earlier
FROM (
    SELECT ctid, row_number() OVER (PARTITION BY buyer_hash, item, slot ORDER BY id) - 1 AS earlier FROM hotrow_orders
) ranked
WHERE ranked.earlier > 0 AND o.ctid = ANY (ARRAY[ranked.ctid]);

INSERT INTO hotrow_standings
SELECT item, buyer, coalesce(sum(quantity) FILTER (WHERE status IN ('reserved', 'confirmed')), 0),
       count(*) FILTER (WHERE status NOT IN ('reserved', 'confirmed'))
FROM hotrow_orders WHERE slot >= 65536 GROUP BY item, buyer;
