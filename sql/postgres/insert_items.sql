-- Adds items at their first stock, all or none. $1: a JSON array of rows. A replay is a unique violation, and so is
-- a number that has been deleted.
WITH items AS (
    INSERT INTO hotrow_items
    SELECT (r ->> 0)::bigint, r ->> 13, (r ->> 14)::bigint, (r ->> 14)::bigint, 0, 0, 0,
           r ->> 17, (r ->> 18)::bigint, r ->> 19, (r ->> 20)::bigint, NULL,
           (r ->> 15)::bigint, (r ->> 1)::bigint, r ->> 2, (r ->> 3)::bigint, (r ->> 4)::bigint, (r ->> 5)::bigint,
           (r ->> 6)::bigint, (r ->> 7)::bigint, (r ->> 8)::bigint, (r ->> 9)::bigint, r ->> 16
    FROM jsonb_array_elements($1::jsonb) r
    RETURNING number
), details AS (
    INSERT INTO hotrow_details
    SELECT (r ->> 0)::bigint, r ->> 10, r ->> 11 FROM jsonb_array_elements($1::jsonb) r
)
-- Counting the items makes their rows come first.
SELECT hotrow_revise_variants($1::jsonb, '{}')::text FROM (SELECT count(*) FROM items) inserted
