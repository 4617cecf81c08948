-- A lane's READ: some items, their buyers' orders, orders by id and the clock, from one snapshot.
--
-- Parameters: three tables as JSON arrays of rows. The first column says which caller a row is for.
-- CROSS JOIN fixes the join order. Each branch has NULLs for the columns of the other kind of row.
SELECT w.value ->> 0, 'item', (SELECT now FROM hotrow_clock), i.*, d.title, d.description,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
FROM jsonb_each($1) w
CROSS JOIN hotrow_items i ON i.id = w.value ->> 1
LEFT JOIN hotrow_details d ON d.item = i.number AND w.value ->> 2 = 1

UNION ALL

SELECT w.value ->> 0, 'history', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, o.*
FROM jsonb_each($2) w
CROSS JOIN hotrow_items i ON i.id = w.value ->> 1 AND i.per_buyer_limit IS NULL
CROSS JOIN hotrow_orders o INDEXED BY hotrow_orders_slot
    ON o.item = i.number AND o.buyer = w.value ->> 2 AND o.slot_key = w.value ->> 3

UNION ALL

SELECT w.value ->> 0, 'history', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, o.*
FROM jsonb_each($2) w
CROSS JOIN hotrow_items i ON i.id = w.value ->> 1 AND i.per_buyer_limit IS NOT NULL
CROSS JOIN hotrow_orders o INDEXED BY hotrow_orders_slot ON o.item = i.number AND o.buyer = w.value ->> 2
WHERE w.value ->> 3 = ''

UNION ALL

SELECT w.value ->> 0, 'order', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, o.*
FROM jsonb_each($3) w
CROSS JOIN hotrow_items i ON i.id = w.value ->> 1
CROSS JOIN hotrow_orders o ON o.item = i.number AND o.id = w.value ->> 2
