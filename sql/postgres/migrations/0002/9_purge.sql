-- These two run with their owner's rights, so that no other role needs the right to delete.

-- Deletes one page of an item that has moved away or been deleted: a range of orders, a range of the ledger, and
-- some adjustments and standings.
--
-- Locks: the item's row, first. A late page must not empty an item that has moved back.
-- Returns: 0 once no adjustment or standing is left. Raises HR001 unless the row is `moved` or `deleted` at this epoch.
-- Replay: deletes the next adjustments and standings, if any.
CREATE FUNCTION hotrow_purge(
    moved_item bigint, move_epoch bigint, after_id bigint, through_id bigint, after_version bigint, page bigint
) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET enable_seqscan = off
SET jit = off
SET lock_timeout = '500ms'
AS $$
DECLARE
    adjustments bigint;
    standings bigint;
BEGIN
    PERFORM FROM hotrow_items
    WHERE number = moved_item AND placement IN ('moved', 'deleted') AND epoch = move_epoch FOR SHARE;
    IF NOT FOUND THEN
        RAISE 'the item is not gone at this epoch' USING ERRCODE = 'HR001';
    END IF;

    DELETE FROM hotrow_orders WHERE item = moved_item AND id > after_id AND id <= through_id;
    DELETE FROM hotrow_ledger WHERE item = moved_item AND version > after_version AND version <= after_version + page;
    DELETE FROM hotrow_adjustments
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM hotrow_adjustments WHERE item = moved_item LIMIT page));
    GET DIAGNOSTICS adjustments = ROW_COUNT;
    DELETE FROM hotrow_standings
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM hotrow_standings WHERE item = moved_item LIMIT page));
    GET DIAGNOSTICS standings = ROW_COUNT;
    RETURN adjustments + standings;
END
$$;

-- The last step of a deletion in one store: removes the item's row, and marks its number as used.
--
-- Parameters: the item, and whether the caller has purged it here. If not, it is to have no row.
-- Locks: the item's row, and then its details, which a late insert of the item needs too.
-- Replay: changes nothing that matters. Raises HR001 if the item still has a row.
CREATE FUNCTION hotrow_remove_item(deleted_item bigint, is_purged bigint) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET lock_timeout = '500ms'
AS $$
DECLARE
    freed_id text;
BEGIN
    DELETE FROM hotrow_items WHERE number = deleted_item AND placement = 'deleted' AND is_purged = 1
    RETURNING id INTO freed_id;

    INSERT INTO hotrow_details (item, deleted_at) SELECT deleted_item, now FROM hotrow_clock
    ON CONFLICT (item) DO UPDATE SET title = NULL, description = NULL, deleted_at = excluded.deleted_at;

    IF EXISTS (SELECT FROM hotrow_items WHERE number = deleted_item) THEN
        RAISE 'the item still has a row' USING ERRCODE = 'HR001';
    END IF;
    DELETE FROM hotrow_variants WHERE item = deleted_item;
    DELETE FROM hotrow_pins WHERE id = freed_id;
    RETURN deleted_item;
END
$$;

REVOKE EXECUTE ON FUNCTION hotrow_purge, hotrow_remove_item FROM PUBLIC;

-- No caller's schema or temporary table may stand in for these tables.
DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION hotrow_purge SET search_path = %I, pg_temp', current_schema());
    EXECUTE format('ALTER FUNCTION hotrow_remove_item SET search_path = %I, pg_temp', current_schema());
END $$;
