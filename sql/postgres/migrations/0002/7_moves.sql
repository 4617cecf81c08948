-- Applies one page of a move to its target: ledger entries, the rows that they name, and the rules.
--
-- Parameters: the item and the move's epoch; the version that the copy must be at, and the one it
--   reaches; the counters' deltas; the orders, an array to a column; the rest as JSON arrays of rows.
-- Locks: the item's row, first. The placement and epoch are checked under that lock.
-- Replay: raises HR001, as does any page that would not move the copy forward.
CREATE FUNCTION hotrow_copy(
    moved_item bigint, move_epoch bigint, after_version bigint, through_version bigint,
    available_delta bigint, reserved_delta bigint, sold_delta bigint, new_rules_revision bigint,
    items bigint[], ids bigint[], buyer_hashes bigint[], slots bigint[], quantities bigint[], unit_prices bigint[],
    created bigint[], expiries bigint[], order_revisions bigint[], updated bigint[], statuses text[], currencies text[],
    buyers text[], keys text[], placed_references text[], confirmed_references text[],
    standings text, adjustments text, entries text, revisions text
) RETURNS bigint
LANGUAGE plpgsql
SET enable_seqscan = off
SET jit = off
SET lock_timeout = '500ms'
AS $$
BEGIN
    UPDATE hotrow_items
    SET version = through_version, rules_revision = new_rules_revision, available = available + available_delta,
        reserved = reserved + reserved_delta, sold = sold + sold_delta
    WHERE number = moved_item AND placement = 'incoming' AND epoch = move_epoch AND version = after_version;
    IF NOT FOUND THEN
        RAISE 'the copy is not where this page starts' USING ERRCODE = 'HR001';
    END IF;

    INSERT INTO hotrow_orders
    SELECT unnest(items), unnest(ids), unnest(buyer_hashes), unnest(slots), unnest(quantities), unnest(unit_prices),
           unnest(created), unnest(expiries), unnest(order_revisions), unnest(updated), unnest(statuses),
           unnest(currencies), unnest(buyers), unnest(keys), unnest(placed_references), unnest(confirmed_references)
    ON CONFLICT (item, id) DO UPDATE
    SET status = excluded.status, expires_at = excluded.expires_at, revision = excluded.revision,
        confirmed_reference = excluded.confirmed_reference, updated_at = excluded.updated_at
    WHERE hotrow_orders.revision < excluded.revision;

    INSERT INTO hotrow_standings
    SELECT moved_item, s ->> 0, (s ->> 1)::bigint, (s ->> 2)::bigint FROM jsonb_array_elements(standings::jsonb) s
    ON CONFLICT (item, buyer) DO UPDATE SET held = excluded.held, returned = excluded.returned;

    PERFORM hotrow_adjust(adjustments::jsonb, '{}');

    INSERT INTO hotrow_ledger
    SELECT moved_item, (e ->> 0)::bigint, (e ->> 1)::bigint, (e ->> 2)::bigint, (e ->> 3)::bigint,
           (e ->> 4)::bigint, e ->> 5, '[]'
    FROM jsonb_array_elements(entries::jsonb) e;

    PERFORM hotrow_revise(revisions::jsonb, '{}');
    RETURN through_version;
END
$$;

-- Deletes one page of what a move left behind: a range of orders, a range of the ledger, and some
-- adjustments and standings.
--
-- Locks: the item's row, first. A late page must not empty an item that has moved back.
-- Returns: 0 once no adjustment or standing is left. Raises HR001 unless the row is `moved` at this epoch.
-- Replay: deletes the next adjustments and standings, if any.
CREATE FUNCTION hotrow_purge(
    moved_item bigint, move_epoch bigint, after_id bigint, through_id bigint, after_version bigint, page bigint
) RETURNS bigint
LANGUAGE plpgsql
SET enable_seqscan = off
SET jit = off
SET lock_timeout = '500ms'
AS $$
DECLARE
    adjustments bigint;
    standings bigint;
BEGIN
    PERFORM FROM hotrow_items WHERE number = moved_item AND placement = 'moved' AND epoch = move_epoch FOR SHARE;
    IF NOT FOUND THEN
        RAISE 'the item is not moved at this epoch' USING ERRCODE = 'HR001';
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
