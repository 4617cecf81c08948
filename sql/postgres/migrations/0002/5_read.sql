CREATE TYPE hotrow_found AS (
    request bigint, part text, now bigint, item hotrow_items, variants text, title text, description text,
    held bigint, returned bigint, found hotrow_orders
);

-- A lane's READ: some items with their variants, the orders in some slots, orders by id and the clock, from one snapshot.
--
-- Parameters: an array to a column. The items; the requests that look up slots, and their lookups; the same
--   for orders. `request` says which caller a row is for, and `*_of` is the position of a lookup's request.
-- Returns: for each lookup of slots, the first orders of that buyer hash with their buyers' standings
--   and, if there is one, the orders in the key's range.
-- Locks: none.
--
-- The plan is cached, perhaps while the tables are empty. So every lookup is a LATERAL subquery
-- whose ORDER BY only the right index can serve, with scans and sorts switched off.
CREATE FUNCTION hotrow_read(
    item_request bigint[], item_id text[], item_detailed bigint[],
    slot_request bigint[], slot_item text[], slot_of bigint[], slot_buyer_hash bigint[], slot_key_range bigint[],
    order_request bigint[], order_item text[], order_of bigint[], order_id bigint[]
) RETURNS SETOF hotrow_found
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_sort = off
SET jit = off
AS $$
DECLARE
    numbers bigint[];
BEGIN
    RETURN QUERY
    SELECT w.request, 'item', (SELECT now FROM hotrow_clock), i.whole,
           CASE WHEN i.kind <> 'plain' THEN (
               SELECT json_agg(json_build_array(number, id, first_stock, available, reserved, sold, price, title))::text
               FROM hotrow_variants WHERE item = i.number
           ) END,
           d.title, d.description, NULL::bigint, NULL::bigint, NULL::hotrow_orders
    FROM (SELECT unnest(item_request), unnest(item_id), unnest(item_detailed)) w (request, id, detailed)
    CROSS JOIN LATERAL (SELECT i AS whole, number, kind FROM hotrow_items i WHERE id = w.id OFFSET 0) i
    LEFT JOIN LATERAL (SELECT * FROM hotrow_details WHERE w.detailed = 1 AND item = i.number OFFSET 0) d ON true;

    IF cardinality(slot_request) > 0 THEN
        -- An item that is not here gets NULL, which finds no row.
        numbers := ARRAY(SELECT (SELECT number FROM hotrow_items WHERE id = w.id) FROM unnest(slot_item) w (id));
        RETURN QUERY
        SELECT slot_request[w.r], 'slot', NULL::bigint, NULL::hotrow_items, NULL, NULL, NULL, o.held, o.returned, o.whole
        FROM (SELECT unnest(slot_of), unnest(slot_buyer_hash), unnest(slot_key_range)) w (r, hash, key_range)
        CROSS JOIN LATERAL (
            SELECT o AS whole, item, buyer FROM hotrow_orders o
            WHERE item = numbers[w.r] AND buyer_hash = w.hash AND slot < 65536
            ORDER BY slot OFFSET 0
        ) first
        LEFT JOIN LATERAL (SELECT * FROM hotrow_standings WHERE item = first.item AND buyer = first.buyer OFFSET 0) s ON true
        CROSS JOIN LATERAL (
            SELECT s.held, s.returned, first.whole
            UNION ALL
            (SELECT NULL, NULL, o FROM hotrow_orders o
             WHERE s.held IS NOT NULL AND item = first.item AND buyer_hash = w.hash
               AND slot BETWEEN w.key_range AND w.key_range + 65535
             ORDER BY slot)
        ) o;
    END IF;

    IF cardinality(order_request) > 0 THEN
        numbers := ARRAY(SELECT (SELECT number FROM hotrow_items WHERE id = w.id) FROM unnest(order_item) w (id));
        RETURN QUERY
        SELECT order_request[w.r], 'order', NULL::bigint, NULL::hotrow_items, NULL, NULL, NULL,
               NULL::bigint, NULL::bigint, o.whole
        FROM (SELECT unnest(order_of), unnest(order_id)) w (r, wanted)
        CROSS JOIN LATERAL (
            SELECT o AS whole FROM hotrow_orders o
            WHERE item = numbers[w.r] AND id BETWEEN w.wanted AND w.wanted
            ORDER BY id LIMIT 1
        ) o;
    END IF;
END
$$;
