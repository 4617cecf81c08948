-- Records adjustments. The caller changes the counters.
CREATE OR REPLACE FUNCTION hotrow_adjust(adjustments jsonb, skipped bigint[]) RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO hotrow_adjustments
    SELECT (a ->> 0)::bigint, a ->> 1, (a ->> 2)::bigint, (a ->> 3)::bigint, a ->> 4, (a ->> 5)::bigint, a ->> 6,
           (a ->> 7)::bigint
    FROM jsonb_array_elements(adjustments) a
    WHERE (a ->> 0)::bigint <> ALL (skipped);
$$;

-- Adds the variants that are new. The others get their price and title, and keep their counters.
CREATE FUNCTION hotrow_revise_variants(revisions jsonb, skipped bigint[]) RETURNS void
LANGUAGE sql
SET jit = off
AS $$
    INSERT INTO hotrow_variants
    SELECT (r ->> 0)::bigint, (v ->> 0)::bigint, v ->> 1, (v ->> 2)::bigint, (v ->> 3)::bigint, (v ->> 4)::bigint,
           (v ->> 5)::bigint, (v ->> 6)::bigint, v ->> 7
    FROM jsonb_array_elements(revisions) r CROSS JOIN jsonb_array_elements((r ->> 12)::jsonb) v
    WHERE (r ->> 0)::bigint <> ALL (skipped)
    ON CONFLICT (item, number) DO UPDATE SET price = excluded.price, title = excluded.title;
$$;

-- Writes rules, details and variants. The caller holds the items' locks and has checked their revisions.
CREATE OR REPLACE FUNCTION hotrow_revise(revisions jsonb, skipped bigint[]) RETURNS void
LANGUAGE sql
SET enable_seqscan = off
SET jit = off
AS $$
    UPDATE hotrow_items
    SET price = (r ->> 1)::bigint, currency = r ->> 2, per_buyer_limit = (r ->> 3)::bigint,
        starts_at = (r ->> 4)::bigint, ends_at = (r ->> 5)::bigint, hold_seconds = (r ->> 6)::bigint,
        is_public = (r ->> 7)::bigint, challenge = (r ->> 8)::bigint, paused = (r ->> 9)::bigint
    FROM jsonb_array_elements(revisions) r
    WHERE number = ANY (ARRAY[(r ->> 0)::bigint]) AND number <> ALL (skipped);

    UPDATE hotrow_details
    SET title = r ->> 10, description = r ->> 11
    FROM jsonb_array_elements(revisions) r
    WHERE item = ANY (ARRAY[(r ->> 0)::bigint]) AND item <> ALL (skipped);

    SELECT hotrow_revise_variants(revisions, skipped);
$$;
