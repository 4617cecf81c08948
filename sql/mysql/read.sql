-- A lane's READ: some items, their buyers' orders, orders by id and the clock, from one snapshot.
--
-- Parameters: three tables as JSON arrays of rows. `request` says which caller a row is for.
-- Locks: none. Each branch has NULLs for the columns of the other kind of row.
SELECT w.request, 'item', TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)), i.*, d.title, d.description,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
FROM JSON_TABLE($1, '$[*]' COLUMNS (
    request BIGINT PATH '$[0]', id VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]', detailed BIGINT PATH '$[2]'
)) w
STRAIGHT_JOIN hotrow_items i FORCE INDEX (hotrow_items_id) ON i.id = CAST(w.id AS BINARY)
LEFT JOIN hotrow_details d FORCE INDEX (PRIMARY) ON d.item = i.number AND w.detailed = 1

UNION ALL

SELECT w.request, 'history', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, o.*
FROM JSON_TABLE($2, '$[*]' COLUMNS (
    request BIGINT PATH '$[0]', id VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]',
    buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[2]', slot_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[3]'
)) w
STRAIGHT_JOIN hotrow_items i FORCE INDEX (hotrow_items_id) ON i.id = CAST(w.id AS BINARY)
STRAIGHT_JOIN hotrow_orders o FORCE INDEX (hotrow_orders_slot)
    ON o.item = i.number AND o.buyer = CAST(w.buyer AS BINARY) AND o.slot_key = CAST(w.slot_key AS BINARY)
WHERE i.per_buyer_limit IS NULL

UNION ALL

SELECT w.request, 'history', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, o.*
FROM JSON_TABLE($2, '$[*]' COLUMNS (
    request BIGINT PATH '$[0]', id VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]',
    buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[2]', slot_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[3]'
)) w
STRAIGHT_JOIN hotrow_items i FORCE INDEX (hotrow_items_id) ON i.id = CAST(w.id AS BINARY)
STRAIGHT_JOIN hotrow_orders o FORCE INDEX (hotrow_orders_slot)
    ON o.item = i.number AND o.buyer = CAST(w.buyer AS BINARY)
WHERE i.per_buyer_limit IS NOT NULL AND LENGTH(w.slot_key) = 0

UNION ALL

SELECT w.request, 'order', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, o.*
FROM JSON_TABLE($3, '$[*]' COLUMNS (
    request BIGINT PATH '$[0]', id VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]', wanted BIGINT PATH '$[2]'
)) w
STRAIGHT_JOIN hotrow_items i FORCE INDEX (hotrow_items_id) ON i.id = CAST(w.id AS BINARY)
STRAIGHT_JOIN hotrow_orders o FORCE INDEX (PRIMARY) ON o.item = i.number AND o.id = w.wanted
