-- For analysts. They show only what this store owns, so a move's copy is never counted. docs/reports.md has the columns.

CREATE VIEW hotrow_report_items AS
SELECT i.id AS item, d.title, i.available, i.reserved, i.sold, i.price, upper(i.currency) AS currency,
       datetime(i.starts_at / 1000000, 'unixepoch') AS starts_at, datetime(i.ends_at / 1000000, 'unixepoch') AS ends_at
FROM hotrow_items i JOIN hotrow_details d ON d.item = i.number
WHERE i.placement IN ('active', 'frozen');

CREATE VIEW hotrow_report_orders AS
SELECT o.id AS order_id, i.id AS item, line.value ->> 0 AS variant, o.buyer, o.status,
       coalesce(line.value ->> 1, o.quantity) AS quantity,
       CASE
           WHEN o.status = 'refunded' THEN coalesce(line.value ->> 1, o.quantity)
           WHEN o.refunds IS NULL THEN 0
           WHEN line.value IS NULL THEN (SELECT sum(r.value ->> 'quantity') FROM json_each(o.refunds) r)
           ELSE (
               SELECT coalesce(sum(units.value ->> 'quantity'), 0)
               FROM json_each(o.refunds) r, json_each(r.value, '$.lines') units
               WHERE units.value ->> 'variant' = line.value ->> 0
           )
       END AS refunded,
       coalesce(line.value ->> 2, o.unit_price) AS unit_price, upper(o.currency) AS currency,
       coalesce(o.confirmed_reference, o.placed_reference) AS reference,
       datetime(o.created_at / 1000000, 'unixepoch') AS created_at, datetime(o.updated_at / 1000000, 'unixepoch') AS updated_at
FROM hotrow_items i JOIN hotrow_orders o ON o.item = i.number
LEFT JOIN json_each(o.variant_lines) line
WHERE i.placement IN ('active', 'frozen');
