-- Records adjustments. The caller changes the counters.
CREATE PROCEDURE hotrow_adjust(adjustments LONGTEXT CHARACTER SET utf8mb4, skipped TEXT CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
INSERT INTO hotrow_adjustments
SELECT a.* FROM JSON_TABLE(adjustments, '$[*]' COLUMNS (
    item BIGINT PATH '$[0]', idempotency_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]',
    delta BIGINT PATH '$[2]', expected BIGINT PATH '$[3]',
    reason VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[4]', created_at BIGINT PATH '$[5]'
)) a
WHERE NOT FIND_IN_SET(a.item, skipped) //

-- Writes rules and details. The caller holds the items' locks and has checked their revisions.
CREATE PROCEDURE hotrow_revise(revisions LONGTEXT CHARACTER SET utf8mb4, skipped TEXT CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
UPDATE JSON_TABLE(revisions, '$[*]' COLUMNS (
    item BIGINT PATH '$[0]', price BIGINT PATH '$[1]', currency VARCHAR(3) CHARACTER SET utf8mb4 PATH '$[2]',
    per_buyer_limit BIGINT PATH '$[3]', starts_at BIGINT PATH '$[4]', ends_at BIGINT PATH '$[5]',
    hold_seconds BIGINT PATH '$[6]', is_public BIGINT PATH '$[7]', challenge BIGINT PATH '$[8]',
    title TEXT CHARACTER SET utf8mb4 PATH '$[9]', description TEXT CHARACTER SET utf8mb4 PATH '$[10]'
)) r
STRAIGHT_JOIN hotrow_items i FORCE INDEX (PRIMARY) ON i.number = r.item
STRAIGHT_JOIN hotrow_details d FORCE INDEX (PRIMARY) ON d.item = r.item
SET i.price = r.price, i.currency = r.currency, i.per_buyer_limit = r.per_buyer_limit, i.starts_at = r.starts_at,
    i.ends_at = r.ends_at, i.hold_seconds = r.hold_seconds, i.is_public = r.is_public, i.challenge = r.challenge,
    d.title = r.title, d.description = r.description
WHERE NOT FIND_IN_SET(r.item, skipped) //

-- A lane's COMMIT: one batch for each of some items, all or nothing, in one round trip.
--
-- Parameters: whether to wait for the hot row, then five tables as JSON arrays of rows. JSON_TABLE
--   may truncate in silence, so each text column is as wide as hotrow's limit on it.
-- Locks: when waiting, the orders first and the hot row last. When not, the hot rows first, leaving
--   out the batch of any that is taken.
-- Returns: a row for each batch that is written. A failed guard signals HR001 or a duplicate key.
-- Replay: fails on the orders' keys or revisions, the adjustment's key or the rules' revision.
CREATE PROCEDURE hotrow_commit(
    waits BIGINT,
    batches LONGTEXT CHARACTER SET utf8mb4,
    placed LONGTEXT CHARACTER SET utf8mb4,
    changed_orders LONGTEXT CHARACTER SET utf8mb4,
    adjustments LONGTEXT CHARACTER SET utf8mb4,
    revisions LONGTEXT CHARACTER SET utf8mb4
)
SQL SECURITY INVOKER
BEGIN
    DECLARE skipped TEXT CHARACTER SET utf8mb4 DEFAULT '';
    DECLARE skipped_count, affected BIGINT DEFAULT 0;
    -- A lock wait that times out undoes one statement only.
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;

    START TRANSACTION;

    IF waits = 0 THEN
        SELECT COALESCE(GROUP_CONCAT(b.item), ''), COUNT(*) INTO skipped, skipped_count
        FROM JSON_TABLE(batches, '$[*]' COLUMNS (item BIGINT PATH '$[0]')) b
        WHERE (SELECT version FROM hotrow_items WHERE number = b.item FOR UPDATE SKIP LOCKED) IS NULL;
    END IF;

    IF LENGTH(placed) > 2 THEN
        INSERT INTO hotrow_orders (
            item, id, buyer, slot_key, slot_number, idempotency_key, quantity, unit_price, currency,
            placed_reference, created_at, status, expires_at, revision, updated_at
        )
        SELECT o.*, 0, o.created_at
        FROM JSON_TABLE(placed, '$[*]' COLUMNS (
            item BIGINT PATH '$[0]', id BIGINT PATH '$[1]', buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[2]',
            slot_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[3]', slot_number BIGINT PATH '$[4]',
            idempotency_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[5]', quantity BIGINT PATH '$[6]',
            unit_price BIGINT PATH '$[7]', currency VARCHAR(3) CHARACTER SET utf8mb4 PATH '$[8]',
            placed_reference VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[9]', created_at BIGINT PATH '$[10]',
            status VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[11]', expires_at BIGINT PATH '$[12]'
        )) o
        WHERE skipped_count = 0 OR NOT FIND_IN_SET(o.item, skipped);
    END IF;

    IF LENGTH(changed_orders) > 2 THEN
        UPDATE JSON_TABLE(changed_orders, '$[*]' COLUMNS (
            item BIGINT PATH '$[0]', id BIGINT PATH '$[1]', status VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[2]',
            expires_at BIGINT PATH '$[3]', revision BIGINT PATH '$[4]',
            reference VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[5]', updated_at BIGINT PATH '$[6]'
        )) c
        STRAIGHT_JOIN hotrow_orders o FORCE INDEX (PRIMARY) ON o.item = c.item AND o.id = c.id
        SET o.status = c.status, o.expires_at = c.expires_at, o.revision = c.revision,
            o.confirmed_reference = c.reference, o.updated_at = c.updated_at
        WHERE o.revision = c.revision - 1 AND NOT FIND_IN_SET(c.item, skipped);
        SET affected = ROW_COUNT();
        IF affected <> (
            SELECT COUNT(*) FROM JSON_TABLE(changed_orders, '$[*]' COLUMNS (item BIGINT PATH '$[0]')) c
            WHERE NOT FIND_IN_SET(c.item, skipped)
        ) THEN
            SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'an order changed after it was read';
        END IF;
    END IF;

    IF LENGTH(adjustments) > 2 THEN
        CALL hotrow_adjust(adjustments, skipped);
    END IF;

    UPDATE JSON_TABLE(batches, '$[*]' COLUMNS (
        item BIGINT PATH '$[0]', rules_revision BIGINT PATH '$[1]', deadline BIGINT PATH '$[2]',
        expected BIGINT PATH '$[3]', available BIGINT PATH '$[4]', reserved BIGINT PATH '$[5]',
        sold BIGINT PATH '$[6]', revised BIGINT PATH '$[7]'
    )) b
    STRAIGHT_JOIN hotrow_items i FORCE INDEX (PRIMARY) ON i.number = b.item
    SET i.available = i.available + b.available, i.reserved = i.reserved + b.reserved, i.sold = i.sold + b.sold,
        i.version = i.version + 1, i.rules_revision = i.rules_revision + b.revised
    WHERE NOT FIND_IN_SET(b.item, skipped)
      AND i.available + b.available >= 0
      AND i.available = COALESCE(b.expected, i.available)
      AND i.rules_revision = b.rules_revision
      AND i.placement = _binary 'active'
      AND TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) < b.deadline;
    SET affected = ROW_COUNT();
    IF affected <> JSON_LENGTH(batches) - skipped_count THEN
        SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'an item changed after it was read';
    END IF;

    INSERT INTO hotrow_ledger
    SELECT i.number, i.version, b.written_at, b.available, b.reserved, b.sold, b.events
    FROM JSON_TABLE(batches, '$[*]' COLUMNS (
        item BIGINT PATH '$[0]', available BIGINT PATH '$[4]', reserved BIGINT PATH '$[5]', sold BIGINT PATH '$[6]',
        written_at BIGINT PATH '$[8]', events MEDIUMTEXT CHARACTER SET utf8mb4 PATH '$[9]'
    )) b
    STRAIGHT_JOIN hotrow_items i FORCE INDEX (PRIMARY) ON i.number = b.item
    WHERE NOT FIND_IN_SET(b.item, skipped);

    IF LENGTH(revisions) > 2 THEN
        CALL hotrow_revise(revisions, skipped);
    END IF;

    -- These rows reach the client before the commit, so it also waits for the call's own result.
    SELECT i.number, i.version, i.available, i.reserved, i.sold
    FROM JSON_TABLE(batches, '$[*]' COLUMNS (item BIGINT PATH '$[0]')) b
    STRAIGHT_JOIN hotrow_items i FORCE INDEX (PRIMARY) ON i.number = b.item
    WHERE NOT FIND_IN_SET(b.item, skipped);

    COMMIT;
END //
