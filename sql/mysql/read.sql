-- A lane's READ: some items with their variants, the orders in some slots, orders by id and the clock, from one snapshot.
--
-- Parameters: three tables as JSON arrays of rows. `request` says which caller a row is for.
--   A row of the second or third ends in that caller's lookups.
-- Returns: for each lookup of slots, the first orders of that buyer hash with their buyers' standings
--   and, if there is one, the orders in the key's range.
-- Locks: none. A join on -1 finds no row, and fills that table's columns with NULLs.
--
-- A join can use an index only for equalities, and a range of slots would read all of a buyer's orders.
-- A range has no gaps, so it is walked instead, a slot at a time, until one is free.
WITH RECURSIVE taken (request, item, buyer_hash, slot, key_range) AS (
    SELECT w.request, o.item, o.buyer_hash, o.slot, w.key_range
    FROM JSON_TABLE($2, '$[*]' COLUMNS (
        request BIGINT PATH '$[0]', id VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]',
        NESTED PATH '$[2][*]' COLUMNS (buyer_hash BIGINT PATH '$[0]', key_range BIGINT PATH '$[1]')
    )) w
    STRAIGHT_JOIN hotrow_items i FORCE INDEX (hotrow_items_id) ON i.id = CAST(w.id AS BINARY)
    STRAIGHT_JOIN hotrow_orders o FORCE INDEX (hotrow_orders_slot)
        ON o.item = i.number AND o.buyer_hash = w.buyer_hash AND o.slot = 0
    UNION ALL
    SELECT t.request, o.item, o.buyer_hash, o.slot, t.key_range
    FROM taken t
    STRAIGHT_JOIN hotrow_orders o FORCE INDEX (hotrow_orders_slot)
        ON o.item = t.item AND o.buyer_hash = t.buyer_hash AND o.slot = t.key_range
    WHERE t.slot = 0
    UNION ALL
    SELECT t.request, o.item, o.buyer_hash, o.slot, t.key_range
    FROM taken t
    STRAIGHT_JOIN hotrow_orders o FORCE INDEX (hotrow_orders_slot)
        ON o.item = t.item AND o.buyer_hash = t.buyer_hash AND o.slot = t.slot + 1
)
SELECT w.request, 'item', TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)), i.*,
       IF(i.kind = _binary 'plain', NULL, (
           SELECT CONCAT('[', GROUP_CONCAT(JSON_ARRAY(
               v.number, CONVERT(v.id USING utf8mb4), v.first_stock, v.available, v.reserved, v.sold, v.price, v.title
           )), ']')
           FROM hotrow_variants v FORCE INDEX (PRIMARY) WHERE v.item = i.number
       )),
       d.title, d.description, NULL, NULL, o.*
FROM JSON_TABLE($1, '$[*]' COLUMNS (
    request BIGINT PATH '$[0]', id VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]', detailed BIGINT PATH '$[2]'
)) w
STRAIGHT_JOIN hotrow_items i FORCE INDEX (hotrow_items_id) ON i.id = CAST(w.id AS BINARY)
LEFT JOIN hotrow_details d FORCE INDEX (PRIMARY) ON d.item = i.number AND w.detailed = 1
LEFT JOIN hotrow_orders o FORCE INDEX (PRIMARY) ON o.item = -1 AND o.id = -1

UNION ALL

SELECT t.request, 'slot', NULL, no_item.*, NULL, NULL, NULL, s.held, s.returned, o.*
FROM taken t
STRAIGHT_JOIN hotrow_orders o FORCE INDEX (hotrow_orders_slot)
    ON o.item = t.item AND o.buyer_hash = t.buyer_hash AND o.slot = t.slot
LEFT JOIN hotrow_standings s FORCE INDEX (PRIMARY) ON s.item = o.item AND s.buyer = o.buyer
LEFT JOIN hotrow_items no_item FORCE INDEX (PRIMARY) ON no_item.number = -1

UNION ALL

SELECT w.request, 'order', NULL, no_item.*, NULL, NULL, NULL, NULL, NULL, o.*
FROM JSON_TABLE($3, '$[*]' COLUMNS (
    request BIGINT PATH '$[0]', id VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]',
    NESTED PATH '$[2][*]' COLUMNS (wanted BIGINT PATH '$[0]')
)) w
STRAIGHT_JOIN hotrow_items i FORCE INDEX (hotrow_items_id) ON i.id = CAST(w.id AS BINARY)
STRAIGHT_JOIN hotrow_orders o FORCE INDEX (PRIMARY) ON o.item = i.number AND o.id = w.wanted
LEFT JOIN hotrow_items no_item FORCE INDEX (PRIMARY) ON no_item.number = -1
