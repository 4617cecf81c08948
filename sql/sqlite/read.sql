-- A lane's READ: some items with their variants, the orders in some slots, orders by id and the clock, from one snapshot.
--
-- Parameters: three tables as JSON arrays of rows. The first column says which caller a row is for.
--   A row of the second or third ends in that caller's lookups.
-- Returns: for each lookup of slots, the first orders of that buyer hash with their buyers' standings,
--   and the orders in the key's range.
-- CROSS JOIN fixes the join order. A join on NULL finds no row, and fills that table's columns with NULLs.
SELECT w.value ->> 0, 'item', (SELECT now FROM hotrow_clock), i.*,
       iif(i.kind = 'plain', NULL, (
           SELECT json_group_array(json_array(number, id, first_stock, available, reserved, sold, price, title))
           FROM hotrow_variants WHERE item = i.number
       )),
       d.title, d.description, NULL, NULL, o.*
FROM jsonb_each($1) w
CROSS JOIN hotrow_items i ON i.id = w.value ->> 1
LEFT JOIN hotrow_details d ON d.item = i.number AND w.value ->> 2 = 1
LEFT JOIN hotrow_orders o ON o.item = NULL

UNION ALL

SELECT w.value ->> 0, 'slot', NULL, no_item.*, NULL, NULL, NULL, s.held, s.returned, o.*
FROM jsonb_each($2) w
CROSS JOIN hotrow_items i ON i.id = w.value ->> 1
CROSS JOIN jsonb_each(w.value, '$[2]') n
CROSS JOIN hotrow_orders o INDEXED BY hotrow_orders_slot
    ON o.item = i.number AND o.buyer_hash = n.value ->> 0 AND o.slot < 65536
LEFT JOIN hotrow_standings s ON s.item = o.item AND s.buyer = o.buyer
LEFT JOIN hotrow_items no_item ON no_item.number = NULL

UNION ALL

SELECT w.value ->> 0, 'slot', NULL, no_item.*, NULL, NULL, NULL, NULL, NULL, o.*
FROM jsonb_each($2) w
CROSS JOIN hotrow_items i ON i.id = w.value ->> 1
CROSS JOIN jsonb_each(w.value, '$[2]') n
CROSS JOIN hotrow_orders o INDEXED BY hotrow_orders_slot
    ON o.item = i.number AND o.buyer_hash = n.value ->> 0 AND o.slot BETWEEN n.value ->> 1 AND (n.value ->> 1) + 65535
LEFT JOIN hotrow_items no_item ON no_item.number = NULL

UNION ALL

SELECT w.value ->> 0, 'order', NULL, no_item.*, NULL, NULL, NULL, NULL, NULL, o.*
FROM jsonb_each($3) w
CROSS JOIN hotrow_items i ON i.id = w.value ->> 1
CROSS JOIN jsonb_each(w.value, '$[2]') n
CROSS JOIN hotrow_orders o ON o.item = i.number AND o.id = n.value ->> 0
LEFT JOIN hotrow_items no_item ON no_item.number = NULL
