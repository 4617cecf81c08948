-- Gives some of a buyer's orders new names, and takes them out of the buyer's standing.
--
-- Parameters: the item, its epoch and its rules' revision; the time and the events of the ledger entry; the buyer, and
--   what these orders add to their standing; whether their first order is among them, which must go last; a JSON array
--   of rows.
-- Guards: no move has begun, so no store has a copy. Raising the rules' revision fails every batch that was
--   decided before, which could write an old reference again.
-- Locks: the orders, and then the hot row, as a commit does. It runs with its owner's rights.
-- Replay: raises HR001.
CREATE FUNCTION hotrow_erase(
    erased_item bigint, item_epoch bigint, item_revision bigint, erased_at bigint, entry_events text,
    old_buyer text, units_held bigint, orders_returned bigint, is_last bigint, orders text
) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_sort = off
SET jit = off
SET lock_timeout = '500ms'
AS $$
DECLARE
    affected bigint;
    new_version bigint;
BEGIN
    UPDATE hotrow_orders o
    SET buyer_hash = (e ->> 3)::bigint, slot = 0, buyer = e ->> 4, idempotency_key = e ->> 4, refunds = e ->> 5,
        placed_reference = NULL, confirmed_reference = NULL
    FROM jsonb_array_elements(orders::jsonb) e
    CROSS JOIN LATERAL (
        SELECT ctid FROM hotrow_orders
        WHERE item = erased_item AND id BETWEEN (e ->> 1)::bigint AND (e ->> 1)::bigint ORDER BY id LIMIT 1
    ) located
    WHERE o.ctid = located.ctid AND o.revision = (e ->> 2)::bigint;
    GET DIAGNOSTICS affected = ROW_COUNT;

    UPDATE hotrow_items SET version = version + 1, rules_revision = rules_revision + 1
    WHERE number = erased_item AND placement = 'active' AND peer IS NULL AND epoch = item_epoch
      AND rules_revision = item_revision
    RETURNING version INTO new_version;
    IF NOT FOUND OR affected <> jsonb_array_length(orders::jsonb) THEN
        RAISE 'an item or an order changed after it was read' USING ERRCODE = 'HR001';
    END IF;
    INSERT INTO hotrow_ledger VALUES (erased_item, new_version, erased_at, 0, 0, 0, entry_events, '[]');

    UPDATE hotrow_standings SET held = held - units_held, returned = returned - orders_returned
    WHERE item = erased_item AND buyer = old_buyer;
    DELETE FROM hotrow_standings WHERE item = erased_item AND buyer = old_buyer AND held = 0 AND returned = 0;
    IF is_last = 1 AND EXISTS (SELECT FROM hotrow_standings WHERE item = erased_item AND buyer = old_buyer) THEN
        RAISE 'a buyer ordered more after being read' USING ERRCODE = 'HR001';
    END IF;
    RETURN new_version;
END
$$;

REVOKE EXECUTE ON FUNCTION hotrow_erase FROM PUBLIC;

-- No caller's schema or temporary table may stand in for these tables.
DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION hotrow_erase SET search_path = %I, pg_temp', current_schema());
END $$;
