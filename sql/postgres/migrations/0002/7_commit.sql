-- A lane's COMMIT, in one round trip. It has two forms with the same parameters: one for a lone batch,
-- and one for the small batches of several items. PostgreSQL sets up every expression and array anew in
-- each transaction, so scalars make a lone batch's commit cheaper.
--
-- Parameters: whether to wait for the hot row; whether to skip repeats; the first and last id of the
--   batch that must commit before this one, if any; the batches; what each batch's new orders share;
--   the new orders, the changed ones and the variants' deltas, an array to a column;
--   the rest as JSON arrays of rows. An array may end early, and NULL stands for the usual value.
-- Returns: a row for each batch that is written. A failed guard raises HR001 or a unique violation.
-- Replay: fails on the orders' keys or revisions, the adjustment's key or the rules' revision.
--
-- The plans are cached, perhaps while the tables are empty. `= ANY (ARRAY[...])` and `ctid` are
-- joins that can only be index lookups. The planner inlines the functions that are written in SQL.

-- A named type, because PostgreSQL would rebuild a RETURNS TABLE from the catalog at every call.
CREATE TYPE hotrow_committed AS (
    number bigint, version bigint, available bigint, reserved bigint, sold bigint, repeats text
);

-- The condition of the hot row's UPDATE.
CREATE FUNCTION hotrow_guards_hold(
    item hotrow_items, delta bigint, expected bigint, rules_revision bigint, deadline bigint
) RETURNS boolean
LANGUAGE sql
AS $$
    SELECT item.available + delta >= 0
       AND item.available = coalesce(expected, item.available)
       AND item.rules_revision = rules_revision
       AND item.placement = 'active'
       AND clock_timestamp() < to_timestamp(deadline / 1000000::float8)
$$;

-- The row of a new order.
CREATE FUNCTION hotrow_new_order(
    item bigint, unit_price bigint, currency text, created_at bigint, status text, expires_at bigint,
    id bigint, buyer_hash bigint, buyer text, key text, quantity bigint, slot bigint, reference text,
    lines text
) RETURNS SETOF hotrow_orders
LANGUAGE sql IMMUTABLE
AS $$
    SELECT item, id, buyer_hash, coalesce(slot, 0), coalesce(quantity, 1), unit_price, created_at, expires_at,
           0::bigint, created_at, status COLLATE "C", currency, buyer COLLATE "C", key COLLATE "C", reference, NULL::text,
           lines, NULL::text
$$;

-- The rows of one batch's new orders. In the select list, unnest streams its rows instead of storing them first.
CREATE FUNCTION hotrow_new_orders(
    item bigint, unit_price bigint, currency text, created_at bigint, status text, expires_at bigint,
    ids bigint[], buyer_hashes bigint[], buyers text[], keys text[], quantities bigint[], slots bigint[], notes text[],
    lines text[]
) RETURNS SETOF hotrow_orders
LANGUAGE sql IMMUTABLE
AS $$
    SELECT o.*
    FROM (
        SELECT unnest(ids), unnest(buyer_hashes), unnest(buyers), unnest(keys), unnest(quantities), unnest(slots),
               unnest(notes), unnest(lines)
    ) n (id, buyer_hash, buyer, key, quantity, slot, reference, lines)
    CROSS JOIN hotrow_new_order(
        item, unit_price, currency, created_at, status, expires_at,
        n.id, n.buyer_hash, n.buyer, n.key, n.quantity, n.slot, n.reference, n.lines
    ) o
$$;

-- Changes orders and records adjustments, except those of the skipped items.
CREATE FUNCTION hotrow_change(
    items bigint[], ids bigint[], statuses text[], revisions bigint[], updated bigint[], expiries bigint[],
    confirmed_references text[], refund_lists text[], adjustments text, skipped bigint[]
) RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    affected bigint;
BEGIN
    IF cardinality(ids) > 0 THEN
        UPDATE hotrow_orders o
        SET status = c.status, expires_at = c.expires_at, revision = c.revision,
            confirmed_reference = c.reference, updated_at = c.updated_at, refunds = c.refunds
        FROM unnest(items, ids, statuses, revisions, updated, expiries, confirmed_references, refund_lists)
            c (item, id, status, revision, updated_at, expires_at, reference, refunds)
        CROSS JOIN LATERAL (
            SELECT ctid FROM hotrow_orders WHERE item = c.item AND id BETWEEN c.id AND c.id ORDER BY id LIMIT 1
        ) located
        WHERE o.ctid = located.ctid AND o.revision = c.revision - 1 AND c.item <> ALL (skipped);
        GET DIAGNOSTICS affected = ROW_COUNT;
        IF affected <> (SELECT count(*) FROM unnest(items) c (item) WHERE item <> ALL (skipped)) THEN
            RAISE 'an order changed after it was read' USING ERRCODE = 'HR001';
        END IF;
    END IF;

    IF adjustments <> '[]' THEN
        PERFORM hotrow_adjust(adjustments::jsonb, skipped);
    END IF;
END
$$;

-- Adds to standings, except those of the skipped items. The caller holds the hot rows, so that the two
-- forms of the commit lock in the same order.
CREATE FUNCTION hotrow_add_to_standings(standings text, skipped bigint[]) RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    affected bigint;
BEGIN
    WITH sent AS (
        SELECT (s ->> 0)::bigint AS item, (s ->> 1) COLLATE "C" AS buyer, (s ->> 2)::bigint AS held,
               (s ->> 3)::bigint AS returned, (s ->> 4)::bigint AS held_max
        FROM jsonb_array_elements(standings::jsonb) s
    ), written AS (
        INSERT INTO hotrow_standings AS s
        SELECT item, buyer, held, returned FROM sent WHERE item <> ALL (skipped)
        ON CONFLICT (item, buyer) DO UPDATE SET held = s.held + excluded.held, returned = s.returned + excluded.returned
        RETURNING item, buyer, held
    )
    SELECT count(*) INTO affected FROM written JOIN sent USING (item, buyer) WHERE written.held > held_max;
    IF affected > 0 THEN
        RAISE 'a buyer ordered more after being read' USING ERRCODE = 'HR001';
    END IF;
END
$$;

-- The variants' conditional UPDATE, except for the skipped items. The caller holds the hot rows, so these rows
-- are never waited for.
CREATE FUNCTION hotrow_shift_variants(
    items bigint[], numbers bigint[], available_deltas bigint[], reserved_deltas bigint[], sold_deltas bigint[],
    expected_counts bigint[], skipped bigint[]
) RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    affected bigint;
BEGIN
    UPDATE hotrow_variants v
    SET available = v.available + c.available, reserved = v.reserved + c.reserved, sold = v.sold + c.sold
    FROM (
        SELECT unnest(items), unnest(numbers), unnest(available_deltas), unnest(reserved_deltas), unnest(sold_deltas),
               unnest(expected_counts)
    ) c (item, number, available, reserved, sold, expected)
    WHERE v.item = ANY (ARRAY[c.item]) AND v.number BETWEEN c.number AND c.number AND c.item <> ALL (skipped)
      AND coalesce(v.available + c.available >= 0 AND v.available = coalesce(c.expected, v.available), true);
    GET DIAGNOSTICS affected = ROW_COUNT;
    IF affected <> (SELECT count(*) FROM unnest(items) c (item) WHERE item <> ALL (skipped)) THEN
        RAISE 'a variant changed after it was read' USING ERRCODE = 'HR001';
    END IF;
END
$$;

-- A lone batch.
--
-- Locks: an advisory lock for its follower to wait on, the orders, the lock of the batch that it follows,
--   the item's advisory lock, which makes a queue of the scramble for the row, and then the hot row.
CREATE FUNCTION hotrow_commit(
    wait bigint, skips_repeats bigint, leader_first_id bigint, leader_last_id bigint,
    batch_item bigint, batch_rules_revision bigint, batch_deadline bigint,
    batch_available bigint, batch_reserved bigint, batch_sold bigint, batch_revised bigint,
    batch_written_at bigint, batch_events text, batch_orders bigint, batch_expected bigint,
    shared_item bigint, shared_unit_price bigint, shared_currency text, shared_created_at bigint,
    shared_status text, shared_expires_at bigint,
    new_batch bigint[], new_id bigint[], new_buyer_hash bigint[], new_buyer text[], new_key text[],
    new_quantity bigint[], new_slot bigint[], new_reference text[], new_lines text[],
    changed_item bigint[], changed_id bigint[], changed_status text[], changed_revision bigint[],
    changed_updated_at bigint[], changed_expires_at bigint[], changed_reference text[], changed_refunds text[],
    variant_item bigint[], variant_number bigint[], variant_available bigint[], variant_reserved bigint[],
    variant_sold bigint[], variant_expected bigint[],
    standings text, adjustments text, revisions text
) RETURNS hotrow_committed
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_sort = off
SET jit = off
AS $$
DECLARE
    -- The first keys of the advisory locks. "hotr" and "hotb" in ASCII keep them apart from other programs'.
    item_locks CONSTANT integer := 1752134770;
    batch_locks CONSTANT integer := 1752134754;
    -- Assigning a call's result is cheaper than PERFORM, which runs a query.
    ignored text;
    left_out hotrow_orders[];
    repeated_ids text;
    repeated_units bigint;
    only_repeats boolean;
    committed hotrow_committed;
BEGIN
    IF wait = 0 THEN
        -- Other items are waiting for the next shared commit.
        ignored := set_config('lock_timeout', '20ms', true);
    ELSE
        ignored := set_config('lock_timeout', '500ms', true);
        -- This fails if the follower was quicker. It then polls instead.
        ignored := pg_try_advisory_xact_lock(batch_locks, hashint8(new_id[1]));
    END IF;

    -- ON CONFLICT probes the index twice, so the lane asks for it only when it expects repeats.
    IF skips_repeats = 0 AND batch_orders > 0 THEN
        INSERT INTO hotrow_orders
        SELECT * FROM hotrow_new_orders(
            shared_item, shared_unit_price, shared_currency, shared_created_at, shared_status, shared_expires_at,
            new_id, new_buyer_hash, new_buyer, new_key, new_quantity, new_slot, new_reference, new_lines
        );
    ELSIF batch_orders > 0 THEN
        WITH sent AS NOT MATERIALIZED (
            SELECT * FROM hotrow_new_orders(
                shared_item, shared_unit_price, shared_currency, shared_created_at, shared_status, shared_expires_at,
                new_id, new_buyer_hash, new_buyer, new_key, new_quantity, new_slot, new_reference, new_lines
            )
        ), inserted AS (
            INSERT INTO hotrow_orders SELECT * FROM sent ON CONFLICT (item, buyer_hash, slot) DO NOTHING RETURNING id
        )
        SELECT json_agg(id), sum(quantity), array_agg(ROW(sent.*)::hotrow_orders)
        INTO repeated_ids, repeated_units, left_out
        FROM sent WHERE id NOT IN (SELECT id FROM inserted);
    END IF;

    IF repeated_ids IS NOT NULL THEN
        -- A statement of its own, so that it sees the rows that the insert waited for.
        only_repeats := NOT EXISTS (
            SELECT FROM unnest(left_out) l
            WHERE l.slot >= 65536 OR (l.buyer, l.idempotency_key, l.quantity) IS DISTINCT FROM (
                SELECT (buyer, idempotency_key, quantity) FROM hotrow_orders
                WHERE item = l.item AND buyer_hash = l.buyer_hash AND slot BETWEEN l.slot AND l.slot
                ORDER BY slot LIMIT 1
            )
        );
        IF NOT only_repeats OR cardinality(left_out) = batch_orders THEN
            RAISE 'a slot was taken after it was read' USING ERRCODE = 'HR001';
        END IF;
        batch_available := batch_available + repeated_units;
        IF shared_status = 'reserved' THEN
            batch_reserved := batch_reserved - repeated_units;
        ELSE
            batch_sold := batch_sold - repeated_units;
        END IF;
    END IF;

    IF cardinality(changed_id) > 0 OR adjustments <> '[]' THEN
        PERFORM hotrow_change(
            changed_item, changed_id, changed_status, changed_revision, changed_updated_at, changed_expires_at,
            changed_reference, changed_refunds, adjustments, '{}'
        );
    END IF;

    IF leader_first_id IS NOT NULL THEN
        ignored := pg_advisory_xact_lock_shared(batch_locks, hashint8(leader_first_id));
        -- A leader that is not there has failed, or has been overtaken on its way here.
        FOR looks_left IN REVERSE 50..0 LOOP
            PERFORM FROM hotrow_orders
            WHERE item = batch_item AND id BETWEEN leader_first_id AND leader_last_id ORDER BY id LIMIT 1;
            EXIT WHEN FOUND;
            IF looks_left = 0 THEN
                RAISE 'the batch before this one has not committed' USING ERRCODE = 'HR001';
            END IF;
            PERFORM pg_sleep(0.001);
        END LOOP;
    END IF;

    IF wait = 1 THEN
        ignored := pg_advisory_xact_lock(item_locks, hashint8(batch_item));
    END IF;

    UPDATE hotrow_items i
    SET available = available + batch_available, reserved = reserved + batch_reserved, sold = sold + batch_sold,
        version = version + 1, rules_revision = rules_revision + batch_revised
    WHERE number = batch_item
      AND hotrow_guards_hold(i, batch_available, batch_expected, batch_rules_revision, batch_deadline)
    RETURNING number, version, available, reserved, sold, repeated_ids INTO committed;
    IF NOT FOUND THEN
        RAISE 'an item changed after it was read' USING ERRCODE = 'HR001';
    END IF;

    INSERT INTO hotrow_ledger VALUES (
        batch_item, committed.version, batch_written_at, batch_available, batch_reserved, batch_sold, batch_events,
        coalesce(repeated_ids, '[]')
    );

    IF cardinality(variant_item) > 0 THEN
        PERFORM hotrow_shift_variants(
            variant_item, variant_number, variant_available, variant_reserved, variant_sold, variant_expected, '{}'
        );
    END IF;
    IF standings <> '[]' THEN
        PERFORM hotrow_add_to_standings(standings, '{}');
    END IF;
    IF revisions <> '[]' THEN
        PERFORM hotrow_revise(revisions::jsonb, '{}');
    END IF;
    RETURN committed;
END
$$;

-- One batch for each of several items, all or nothing. None waits, skips repeats or follows another.
--
-- Locks: the hot rows first, leaving out the batch of any that is locked.
CREATE FUNCTION hotrow_commit(
    wait bigint, skips_repeats bigint, leader_first_id bigint, leader_last_id bigint,
    batch_item bigint[], batch_rules_revision bigint[], batch_deadline bigint[],
    batch_available bigint[], batch_reserved bigint[], batch_sold bigint[], batch_revised bigint[],
    batch_written_at bigint[], batch_events text[], batch_orders bigint[], batch_expected bigint[],
    shared_item bigint[], shared_unit_price bigint[], shared_currency text[], shared_created_at bigint[],
    shared_status text[], shared_expires_at bigint[],
    new_batch bigint[], new_id bigint[], new_buyer_hash bigint[], new_buyer text[], new_key text[],
    new_quantity bigint[], new_slot bigint[], new_reference text[], new_lines text[],
    changed_item bigint[], changed_id bigint[], changed_status text[], changed_revision bigint[],
    changed_updated_at bigint[], changed_expires_at bigint[], changed_reference text[], changed_refunds text[],
    variant_item bigint[], variant_number bigint[], variant_available bigint[], variant_reserved bigint[],
    variant_sold bigint[], variant_expected bigint[],
    standings text, adjustments text, revisions text
) RETURNS SETOF hotrow_committed
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_sort = off
SET jit = off
SET lock_timeout = '20ms'
AS $$
DECLARE
    locked bigint[];
    affected bigint;
BEGIN
    locked := ARRAY(
        SELECT b.item FROM unnest(batch_item) b (item)
        WHERE NOT EXISTS (SELECT FROM hotrow_items WHERE number = b.item FOR NO KEY UPDATE SKIP LOCKED)
    );

    INSERT INTO hotrow_orders
    SELECT o.*
    FROM (
        SELECT unnest(new_batch)::integer, unnest(new_id), unnest(new_buyer_hash), unnest(new_buyer), unnest(new_key),
               unnest(new_quantity), unnest(new_slot), unnest(new_reference), unnest(new_lines)
    ) n (b, id, buyer_hash, buyer, key, quantity, slot, reference, lines)
    CROSS JOIN hotrow_new_order(
        shared_item[b], shared_unit_price[b], shared_currency[b], shared_created_at[b], shared_status[b],
        shared_expires_at[b], n.id, n.buyer_hash, n.buyer, n.key, n.quantity, n.slot, n.reference, n.lines
    ) o
    WHERE o.item <> ALL (locked);

    PERFORM hotrow_change(
        changed_item, changed_id, changed_status, changed_revision, changed_updated_at, changed_expires_at,
        changed_reference, changed_refunds, adjustments, locked
    );

    RETURN QUERY
    WITH written AS (
        UPDATE hotrow_items i
        SET available = available + batch_available[b], reserved = reserved + batch_reserved[b],
            sold = sold + batch_sold[b], version = version + 1, rules_revision = rules_revision + batch_revised[b]
        FROM (SELECT generate_series(1, cardinality(batch_item))) batches (b)
        WHERE number = ANY (ARRAY[batch_item[b]]) AND batch_item[b] <> ALL (locked)
          AND hotrow_guards_hold(i, batch_available[b], batch_expected[b], batch_rules_revision[b], batch_deadline[b])
        RETURNING b, number, version, available, reserved, sold
    ), recorded AS (
        INSERT INTO hotrow_ledger
        SELECT number, version, batch_written_at[b], batch_available[b], batch_reserved[b], batch_sold[b],
               batch_events[b], '[]'
        FROM written
    )
    SELECT number, version, available, reserved, sold, NULL FROM written;
    GET DIAGNOSTICS affected = ROW_COUNT;
    IF affected <> cardinality(batch_item) - cardinality(locked) THEN
        RAISE 'an item changed after it was read' USING ERRCODE = 'HR001';
    END IF;

    IF cardinality(variant_item) > 0 THEN
        PERFORM hotrow_shift_variants(
            variant_item, variant_number, variant_available, variant_reserved, variant_sold, variant_expected, locked
        );
    END IF;
    IF standings <> '[]' THEN
        PERFORM hotrow_add_to_standings(standings, locked);
    END IF;
    IF revisions <> '[]' THEN
        PERFORM hotrow_revise(revisions::jsonb, locked);
    END IF;
END
$$;
