-- Applies one page of a move to its target: ledger entries, the rows that they name, the rules and
-- the variants.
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
    buyers text[], keys text[], placed_references text[], confirmed_references text[], lines text[],
    refund_lists text[],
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
           unnest(currencies), unnest(buyers), unnest(keys), unnest(placed_references), unnest(confirmed_references),
           unnest(lines), unnest(refund_lists)
    ON CONFLICT (item, id) DO UPDATE
    SET status = excluded.status, expires_at = excluded.expires_at, revision = excluded.revision,
        confirmed_reference = excluded.confirmed_reference, updated_at = excluded.updated_at, refunds = excluded.refunds
    WHERE hotrow_orders.revision < excluded.revision;

    INSERT INTO hotrow_standings
    SELECT moved_item, s ->> 0, (s ->> 1)::bigint, (s ->> 2)::bigint FROM jsonb_array_elements(standings::jsonb) s
    ON CONFLICT (item, buyer) DO UPDATE SET held = excluded.held, returned = excluded.returned;

    PERFORM hotrow_adjust(adjustments::jsonb, '{}');

    INSERT INTO hotrow_ledger
    SELECT moved_item, (e ->> 0)::bigint, (e ->> 1)::bigint, (e ->> 2)::bigint, (e ->> 3)::bigint,
           (e ->> 4)::bigint, e ->> 5, '[]'
    FROM jsonb_array_elements(entries::jsonb) e;

    DELETE FROM hotrow_variants WHERE item = moved_item;
    PERFORM hotrow_revise(revisions::jsonb, '{}');
    RETURN through_version;
END
$$;
