-- For analysts. They show only what this store owns, so a move's copy is never counted. docs/reports.md has the columns.
-- Times are in UTC without a zone, as on the other engines, so that a day is the same in every store.

CREATE VIEW hotrow_report_items AS
SELECT i.id AS item, d.title, i.available, i.reserved, i.sold, i.price, upper(i.currency) AS currency,
       timestamp 'epoch' + i.starts_at * interval '1 microsecond' AS starts_at,
       timestamp 'epoch' + i.ends_at * interval '1 microsecond' AS ends_at
FROM hotrow_items i JOIN hotrow_details d ON d.item = i.number
WHERE i.placement IN ('active', 'frozen');

CREATE VIEW hotrow_report_orders AS
SELECT o.id AS order_id, i.id AS item, line ->> 0 AS variant, o.buyer, o.status,
       coalesce((line ->> 1)::bigint, o.quantity) AS quantity,
       CASE
           WHEN o.status = 'refunded' THEN coalesce((line ->> 1)::bigint, o.quantity)
           WHEN o.refunds IS NULL THEN 0
           WHEN line IS NULL THEN (SELECT sum((r ->> 'quantity')::bigint) FROM jsonb_array_elements(o.refunds::jsonb) r)
           ELSE (
               SELECT coalesce(sum((units ->> 'quantity')::bigint), 0)
               FROM jsonb_array_elements(o.refunds::jsonb) r, jsonb_array_elements(r -> 'lines') units
               WHERE units ->> 'variant' = line ->> 0
           )
       END::bigint AS refunded,
       coalesce((line ->> 2)::bigint, o.unit_price) AS unit_price, upper(o.currency) AS currency,
       coalesce(o.confirmed_reference, o.placed_reference) AS reference,
       timestamp 'epoch' + o.created_at * interval '1 microsecond' AS created_at,
       timestamp 'epoch' + o.updated_at * interval '1 microsecond' AS updated_at
FROM hotrow_items i JOIN hotrow_orders o ON o.item = i.number
LEFT JOIN LATERAL jsonb_array_elements(o.variant_lines::jsonb) line ON true
WHERE i.placement IN ('active', 'frozen');
