-- Adds items at their first stock, all or none. $1: a JSON array of rows. A replay is a unique violation.
WITH details AS (
    INSERT INTO hotrow_details
    SELECT (r ->> 0)::bigint, r ->> 9, r ->> 10 FROM jsonb_array_elements($1::jsonb) r
)
INSERT INTO hotrow_items
SELECT (r ->> 0)::bigint, r ->> 11, (r ->> 12)::bigint, (r ->> 12)::bigint, 0, 0, 0,
       r ->> 14, (r ->> 15)::bigint, r ->> 16, (r ->> 17)::bigint, NULL,
       (r ->> 13)::bigint, (r ->> 1)::bigint, r ->> 2, (r ->> 3)::bigint, (r ->> 4)::bigint, (r ->> 5)::bigint,
       (r ->> 6)::bigint, (r ->> 7)::bigint, (r ->> 8)::bigint
FROM jsonb_array_elements($1::jsonb) r
