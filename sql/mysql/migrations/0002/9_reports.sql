-- For analysts. They show only what this store owns, so a move's copy is never counted. docs/reports.md has the columns.

CREATE OR REPLACE VIEW hotrow_report_items AS
SELECT CONVERT(i.id USING utf8mb4) COLLATE utf8mb4_bin AS item, CONVERT(d.title USING utf8mb4) AS title,
       i.available, i.reserved, i.sold, i.price, UPPER(CONVERT(i.currency USING utf8mb4)) AS currency,
       TIMESTAMPADD(MICROSECOND, i.starts_at, TIMESTAMP '1970-01-01 00:00:00') AS starts_at,
       TIMESTAMPADD(MICROSECOND, i.ends_at, TIMESTAMP '1970-01-01 00:00:00') AS ends_at
FROM hotrow_items i JOIN hotrow_details d ON d.item = i.number
WHERE i.placement IN (_binary 'active', _binary 'frozen') //

CREATE OR REPLACE VIEW hotrow_report_orders AS
SELECT o.id AS order_id, CONVERT(i.id USING utf8mb4) COLLATE utf8mb4_bin AS item, line.variant,
       CONVERT(o.buyer USING utf8mb4) COLLATE utf8mb4_bin AS buyer, CONVERT(o.status USING utf8mb4) AS status,
       COALESCE(line.quantity, o.quantity) AS quantity,
       CAST(CASE
           WHEN o.status = _binary 'refunded' THEN COALESCE(line.quantity, o.quantity)
           WHEN o.refunds IS NULL THEN 0
           WHEN line.variant IS NULL THEN (
               SELECT SUM(r.quantity) FROM JSON_TABLE(o.refunds, '$[*]' COLUMNS (quantity BIGINT PATH '$.quantity')) r
           )
           ELSE (
               SELECT COALESCE(SUM(units.quantity), 0)
               FROM JSON_TABLE(o.refunds, '$[*].lines[*]' COLUMNS (
                   variant VARCHAR(255) CHARACTER SET utf8mb4 PATH '$.variant', quantity BIGINT PATH '$.quantity'
               )) units
               WHERE CAST(units.variant AS BINARY) = CAST(line.variant AS BINARY)
           )
       END AS SIGNED) AS refunded,
       COALESCE(line.unit_price, o.unit_price) AS unit_price, UPPER(CONVERT(o.currency USING utf8mb4)) AS currency,
       CONVERT(COALESCE(o.confirmed_reference, o.placed_reference) USING utf8mb4) COLLATE utf8mb4_bin AS reference,
       TIMESTAMPADD(MICROSECOND, o.created_at, TIMESTAMP '1970-01-01 00:00:00') AS created_at,
       TIMESTAMPADD(MICROSECOND, o.updated_at, TIMESTAMP '1970-01-01 00:00:00') AS updated_at
FROM hotrow_items i JOIN hotrow_orders o ON o.item = i.number
CROSS JOIN JSON_TABLE(COALESCE(o.variant_lines, '[[]]'), '$[*]' COLUMNS (
    variant VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin PATH '$[0]', quantity BIGINT PATH '$[1]',
    unit_price BIGINT PATH '$[2]'
)) line
WHERE i.placement IN (_binary 'active', _binary 'frozen') //
