-- A named type, because PostgreSQL would rebuild a RETURNS TABLE from the catalog at every call.
CREATE TYPE hotrow_committed AS (number bigint, version bigint, available bigint, reserved bigint, sold bigint);

-- A lane's COMMIT: one batch for each of some items, all or nothing, in one round trip.
--
-- Parameters: whether to wait for the hot row; the batches, new orders and changed orders, an
--   array to a column; the rare adjustments and revisions as JSON arrays of rows.
-- Locks: when waiting, the orders first, then the item's advisory lock, which makes a queue of the
--   scramble for the row, and the hot row last. Several batches take their hot rows first, and
--   leave out any that is taken.
-- Returns: a row for each batch that is written. A failed guard raises HR001 or a unique violation.
-- Replay: fails on the orders' keys or revisions, the adjustment's key or the rules' revision.
--
-- The plans are cached, perhaps while the tables are empty. `= ANY (ARRAY[...])` and `ctid` are
-- joins that can only be index lookups.
CREATE FUNCTION hotrow_commit(
    wait bigint,
    batch_item bigint[], batch_rules_revision bigint[], batch_deadline bigint[], batch_expected bigint[],
    batch_available bigint[], batch_reserved bigint[], batch_sold bigint[], batch_revised bigint[],
    batch_written_at bigint[], batch_events text[],
    new_item bigint[], new_id bigint[], new_buyer text[], new_slot_key text[], new_slot_number bigint[],
    new_key text[], new_quantity bigint[], new_unit_price bigint[], new_currency text[], new_reference text[],
    new_created_at bigint[], new_status text[], new_expires_at bigint[],
    changed_item bigint[], changed_id bigint[], changed_status text[], changed_expires_at bigint[],
    changed_revision bigint[], changed_reference text[], changed_updated_at bigint[],
    adjustments text, revisions text
) RETURNS SETOF hotrow_committed
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_sort = off
SET jit = off
SET lock_timeout = '500ms'
AS $$
DECLARE
    skipped bigint[] := '{}';
    affected bigint;
BEGIN
    IF wait = 0 THEN
        -- Other items are aboard, or waiting for the next convoy.
        SET LOCAL lock_timeout = '20ms';
    END IF;
    IF cardinality(batch_item) > 1 THEN
        skipped := ARRAY(
            SELECT b.item FROM unnest(batch_item) b (item)
            WHERE NOT EXISTS (SELECT FROM hotrow_items WHERE number = b.item FOR NO KEY UPDATE SKIP LOCKED)
        );
    END IF;

    IF cardinality(new_id) > 0 THEN
        INSERT INTO hotrow_orders
        SELECT item, id, buyer, slot_key, slot_number, key, quantity, unit_price, currency, reference, created_at,
               status, expires_at, 0, NULL, created_at
        -- In the select list, unnest streams its rows instead of storing them first.
        FROM (
            SELECT unnest(new_item) AS item, unnest(new_id) AS id, unnest(new_buyer) AS buyer,
                   unnest(new_slot_key) AS slot_key, unnest(new_slot_number) AS slot_number, unnest(new_key) AS key,
                   unnest(new_quantity) AS quantity, unnest(new_unit_price) AS unit_price,
                   unnest(new_currency) AS currency, unnest(new_reference) AS reference,
                   unnest(new_created_at) AS created_at, unnest(new_status) AS status,
                   unnest(new_expires_at) AS expires_at
        ) placed
        WHERE item <> ALL (skipped);
    END IF;

    IF cardinality(changed_id) > 0 THEN
        UPDATE hotrow_orders o
        SET status = c.status, expires_at = c.expires_at, revision = c.revision,
            confirmed_reference = c.reference, updated_at = c.updated_at
        FROM unnest(changed_item, changed_id, changed_status, changed_expires_at, changed_revision,
                    changed_reference, changed_updated_at)
            c (item, id, status, expires_at, revision, reference, updated_at)
        CROSS JOIN LATERAL (
            SELECT ctid FROM hotrow_orders WHERE item = c.item AND id BETWEEN c.id AND c.id ORDER BY id LIMIT 1
        ) located
        WHERE o.ctid = located.ctid AND o.revision = c.revision - 1 AND c.item <> ALL (skipped);
        GET DIAGNOSTICS affected = ROW_COUNT;
        IF affected <> (SELECT count(*) FROM unnest(changed_item) c (item) WHERE item <> ALL (skipped)) THEN
            RAISE 'an order changed after it was read' USING ERRCODE = 'HR001';
        END IF;
    END IF;

    IF adjustments <> '[]' THEN
        PERFORM hotrow_adjust(adjustments::jsonb, skipped);
    END IF;

    IF wait = 1 THEN
        -- The first key is "hotr" in ASCII, and keeps these locks apart from other programs'.
        PERFORM pg_advisory_xact_lock(1752134770, hashint8(batch_item[1]));
    END IF;

    RETURN QUERY
    WITH written AS (
        UPDATE hotrow_items i
        SET available = i.available + b.available, reserved = i.reserved + b.reserved, sold = i.sold + b.sold,
            version = i.version + 1, rules_revision = i.rules_revision + b.revised
        FROM unnest(batch_item, batch_rules_revision, batch_deadline, batch_expected, batch_available,
                    batch_reserved, batch_sold, batch_revised, batch_written_at, batch_events)
            b (item, rules_revision, deadline, expected, available, reserved, sold, revised, written_at, events)
        WHERE i.number = ANY (ARRAY[b.item]) AND b.item <> ALL (skipped)
          AND i.available + b.available >= 0
          AND i.available = coalesce(b.expected, i.available)
          AND i.rules_revision = b.rules_revision
          AND i.placement = 'active'
          AND clock_timestamp() < to_timestamp(b.deadline / 1000000::float8)
        RETURNING i.number, i.version, i.available, i.reserved, i.sold, b.written_at,
                  b.available AS available_delta, b.reserved AS reserved_delta, b.sold AS sold_delta, b.events
    ), recorded AS (
        INSERT INTO hotrow_ledger
        SELECT number, version, written_at, available_delta, reserved_delta, sold_delta, events FROM written
    )
    SELECT number, version, available, reserved, sold FROM written;
    GET DIAGNOSTICS affected = ROW_COUNT;
    IF affected <> cardinality(batch_item) - cardinality(skipped) THEN
        RAISE 'an item changed after it was read' USING ERRCODE = 'HR001';
    END IF;

    IF revisions <> '[]' THEN
        PERFORM hotrow_revise(revisions::jsonb, skipped);
    END IF;
END
$$;

-- Records adjustments. The caller changes the counters.
CREATE FUNCTION hotrow_adjust(adjustments jsonb, skipped bigint[]) RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO hotrow_adjustments
    SELECT (a ->> 0)::bigint, a ->> 1, (a ->> 2)::bigint, (a ->> 3)::bigint, a ->> 4, (a ->> 5)::bigint
    FROM jsonb_array_elements(adjustments) a
    WHERE (a ->> 0)::bigint <> ALL (skipped);
$$;

-- Writes rules and details. The caller holds the items' locks and has checked their revisions.
CREATE FUNCTION hotrow_revise(revisions jsonb, skipped bigint[]) RETURNS void
LANGUAGE sql
SET enable_seqscan = off
SET jit = off
AS $$
    UPDATE hotrow_items
    SET price = (r ->> 1)::bigint, currency = r ->> 2, per_buyer_limit = (r ->> 3)::bigint,
        starts_at = (r ->> 4)::bigint, ends_at = (r ->> 5)::bigint, hold_seconds = (r ->> 6)::bigint,
        is_public = (r ->> 7)::bigint, challenge = (r ->> 8)::bigint
    FROM jsonb_array_elements(revisions) r
    WHERE number = ANY (ARRAY[(r ->> 0)::bigint]) AND number <> ALL (skipped);

    UPDATE hotrow_details
    SET title = r ->> 9, description = r ->> 10
    FROM jsonb_array_elements(revisions) r
    WHERE item = ANY (ARRAY[(r ->> 0)::bigint]) AND item <> ALL (skipped);
$$;
