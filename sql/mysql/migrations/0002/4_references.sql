-- Stands in for a partial index, so that an order without a reference pays nothing.
CREATE TABLE IF NOT EXISTS hotrow_references (
    item      BIGINT NOT NULL,
    id        BIGINT NOT NULL,
    reference VARBINARY(255) NOT NULL,
    PRIMARY KEY (item, id),
    INDEX hotrow_references_text (reference, id)
) ENGINE = InnoDB //

REPLACE INTO hotrow_references
SELECT item, id, COALESCE(confirmed_reference, placed_reference) FROM hotrow_orders
WHERE COALESCE(confirmed_reference, placed_reference) IS NOT NULL //

-- Notes the references of some orders that the caller has written. Each row of `orders` starts with an item and an id.
CREATE PROCEDURE hotrow_note_references(orders LONGTEXT CHARACTER SET utf8mb4, skipped TEXT CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
INSERT INTO hotrow_references
SELECT o.item, o.id, COALESCE(o.confirmed_reference, o.placed_reference)
FROM JSON_TABLE(orders, '$[*]' COLUMNS (item BIGINT PATH '$[0]', id BIGINT PATH '$[1]')) w
STRAIGHT_JOIN hotrow_orders o FORCE INDEX (PRIMARY) ON o.item = w.item AND o.id = w.id
WHERE COALESCE(o.confirmed_reference, o.placed_reference) IS NOT NULL AND NOT FIND_IN_SET(w.item, skipped)
ON DUPLICATE KEY UPDATE reference = COALESCE(o.confirmed_reference, o.placed_reference) //
