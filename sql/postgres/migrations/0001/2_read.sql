CREATE TYPE hotrow_found AS (
    request bigint, part text, now bigint, item hotrow_items, title text, description text, found hotrow_orders
);

-- A lane's READ: some items, their buyers' orders, orders by id and the clock, from one snapshot.
--
-- Parameters: three tables, an array to a column. `request` says which caller a row is for.
-- Locks: none.
--
-- The plan is cached, perhaps while the tables are empty. So every lookup is a LATERAL subquery
-- whose ORDER BY only the right index can serve, with scans and sorts switched off.
CREATE FUNCTION hotrow_read(
    item_request bigint[], item_id text[], item_detailed bigint[],
    buyer_request bigint[], buyer_item text[], buyer_name text[], buyer_slot_key text[],
    order_request bigint[], order_item text[], order_id bigint[]
) RETURNS SETOF hotrow_found
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_sort = off
SET jit = off
AS $$
BEGIN
    RETURN QUERY
    SELECT w.request, 'item', clock.now, i.whole, d.title, d.description, NULL::hotrow_orders
    FROM unnest(item_request, item_id, item_detailed) w (request, id, detailed)
    CROSS JOIN hotrow_clock clock
    CROSS JOIN LATERAL (SELECT i AS whole, number FROM hotrow_items i WHERE id = w.id OFFSET 0) i
    LEFT JOIN LATERAL (SELECT * FROM hotrow_details WHERE w.detailed = 1 AND item = i.number OFFSET 0) d ON true;

    IF cardinality(buyer_request) + cardinality(order_request) = 0 THEN
        RETURN;
    END IF;

    RETURN QUERY
    WITH items AS MATERIALIZED (
        SELECT w.request, w.id, i.number, i.per_buyer_limit IS NOT NULL AS limited
        FROM unnest(item_request, item_id) w (request, id)
        CROSS JOIN LATERAL (SELECT * FROM hotrow_items WHERE id = w.id OFFSET 0) i
    ), orders AS (
        SELECT request, 'history' AS part, o.whole
        FROM unnest(buyer_request, buyer_item, buyer_name, buyer_slot_key) w (request, id, buyer, slot_key)
        JOIN items USING (request, id)
        CROSS JOIN LATERAL (
            (SELECT o AS whole FROM hotrow_orders o
             WHERE limited AND w.slot_key = '' AND item = items.number AND buyer = w.buyer
             ORDER BY slot_key, slot_number)
            UNION ALL
            (SELECT o FROM hotrow_orders o
             WHERE NOT limited AND item = items.number AND buyer = w.buyer AND slot_key = w.slot_key
             ORDER BY slot_number)
            OFFSET 0
        ) o
        UNION ALL
        SELECT request, 'order', o.whole
        FROM unnest(order_request, order_item, order_id) w (request, id, wanted)
        JOIN items USING (request, id)
        CROSS JOIN LATERAL (
            SELECT o AS whole FROM hotrow_orders o
            WHERE item = items.number AND id BETWEEN w.wanted AND w.wanted
            ORDER BY id LIMIT 1
        ) o
    )
    SELECT request, part, NULL::bigint, NULL::hotrow_items, NULL, NULL, whole FROM orders;
END
$$;
