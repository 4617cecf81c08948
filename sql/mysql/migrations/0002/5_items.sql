-- Records adjustments. The caller changes the counters.
CREATE PROCEDURE hotrow_adjust(adjustments LONGTEXT CHARACTER SET utf8mb4, skipped TEXT CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
INSERT INTO hotrow_adjustments
SELECT a.* FROM JSON_TABLE(adjustments, '$[*]' COLUMNS (
    item BIGINT PATH '$[0]', idempotency_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]',
    delta BIGINT PATH '$[2]', expected BIGINT PATH '$[3]',
    reason VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[4]', created_at BIGINT PATH '$[5]',
    variant VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[6]', on_hand BIGINT PATH '$[7]'
)) a
WHERE NOT FIND_IN_SET(a.item, skipped) //

-- Writes rules, details and variants. A variant that exists gets its price and title, and keeps its counters.
-- The caller holds the items' locks and has checked their revisions.
CREATE PROCEDURE hotrow_revise(revisions LONGTEXT CHARACTER SET utf8mb4, skipped TEXT CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
BEGIN
    UPDATE JSON_TABLE(revisions, '$[*]' COLUMNS (
        item BIGINT PATH '$[0]', price BIGINT PATH '$[1]', currency VARCHAR(3) CHARACTER SET utf8mb4 PATH '$[2]',
        per_buyer_limit BIGINT PATH '$[3]', starts_at BIGINT PATH '$[4]', ends_at BIGINT PATH '$[5]',
        hold_seconds BIGINT PATH '$[6]', is_public BIGINT PATH '$[7]', challenge BIGINT PATH '$[8]',
        paused BIGINT PATH '$[9]', title TEXT CHARACTER SET utf8mb4 PATH '$[10]',
        description TEXT CHARACTER SET utf8mb4 PATH '$[11]'
    )) r
    STRAIGHT_JOIN hotrow_items i FORCE INDEX (PRIMARY) ON i.number = r.item
    STRAIGHT_JOIN hotrow_details d FORCE INDEX (PRIMARY) ON d.item = r.item
    SET i.price = r.price, i.currency = r.currency, i.per_buyer_limit = r.per_buyer_limit, i.starts_at = r.starts_at,
        i.ends_at = r.ends_at, i.hold_seconds = r.hold_seconds, i.is_public = r.is_public, i.challenge = r.challenge,
        i.paused = r.paused, d.title = r.title, d.description = r.description
    WHERE NOT FIND_IN_SET(r.item, skipped);

    INSERT INTO hotrow_variants
    SELECT r.item, v.*
    FROM JSON_TABLE(revisions, '$[*]' COLUMNS (
        item BIGINT PATH '$[0]', variants MEDIUMTEXT CHARACTER SET utf8mb4 PATH '$[12]'
    )) r
    CROSS JOIN JSON_TABLE(COALESCE(r.variants, '[]'), '$[*]' COLUMNS (
        number BIGINT PATH '$[0]', id VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]', first_stock BIGINT PATH '$[2]',
        available BIGINT PATH '$[3]', reserved BIGINT PATH '$[4]', sold BIGINT PATH '$[5]', new_price BIGINT PATH '$[6]',
        new_title VARCHAR(1000) CHARACTER SET utf8mb4 PATH '$[7]'
    )) v
    WHERE NOT FIND_IN_SET(r.item, skipped)
    ON DUPLICATE KEY UPDATE price = new_price, title = new_title;
END //

-- Adds items at their first stock, all or none, from a JSON array of rows. A replay is a duplicate key, and so is
-- a number that has been deleted.
CREATE PROCEDURE hotrow_add_items(items LONGTEXT CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;

    START TRANSACTION;

    INSERT INTO hotrow_items (
        number, id, first_stock, available, reserved, sold, version, rules_revision, kind, placement, epoch, peer,
        lease_until, is_public, challenge
    )
    SELECT r.number, r.id, r.stock, r.stock, 0, 0, 0, r.rules_revision, r.kind, r.placement, r.epoch, r.peer,
           r.lease_until, 0, 0
    FROM JSON_TABLE(items, '$[*]' COLUMNS (
        number BIGINT PATH '$[0]', id VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[13]', stock BIGINT PATH '$[14]',
        rules_revision BIGINT PATH '$[15]', kind VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[16]',
        placement VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[17]', epoch BIGINT PATH '$[18]',
        peer VARCHAR(64) CHARACTER SET utf8mb4 PATH '$[19]', lease_until BIGINT PATH '$[20]'
    )) r;

    INSERT INTO hotrow_details (item)
    SELECT r.number FROM JSON_TABLE(items, '$[*]' COLUMNS (number BIGINT PATH '$[0]')) r;

    CALL hotrow_revise(items, '');

    COMMIT;
END //
