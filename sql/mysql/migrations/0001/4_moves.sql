-- Applies one page of a move to its target: ledger entries, the rows that they name, and the rules.
--
-- Parameters: the item and the move's epoch; the version that the copy must be at, and the one it
--   reaches; the counters' deltas; four tables as JSON arrays of rows.
-- Locks: the item's row, first. The placement and epoch are checked under that lock.
-- Replay: signals HR001, as does any page that would not move the copy forward.
CREATE PROCEDURE hotrow_copy(
    moved_item BIGINT, move_epoch BIGINT, after_version BIGINT, through_version BIGINT,
    available_delta BIGINT, reserved_delta BIGINT, sold_delta BIGINT, new_rules_revision BIGINT,
    orders LONGTEXT CHARACTER SET utf8mb4,
    adjustments LONGTEXT CHARACTER SET utf8mb4,
    entries LONGTEXT CHARACTER SET utf8mb4,
    revisions LONGTEXT CHARACTER SET utf8mb4
)
SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;

    START TRANSACTION;

    UPDATE hotrow_items
    SET version = through_version, rules_revision = new_rules_revision, available = available + available_delta,
        reserved = reserved + reserved_delta, sold = sold + sold_delta
    WHERE number = moved_item AND placement = _binary 'incoming' AND epoch = move_epoch AND version = after_version;
    IF ROW_COUNT() <> 1 THEN
        SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'the copy is not where this page starts';
    END IF;

    INSERT INTO hotrow_orders (
        item, id, buyer, slot_key, slot_number, idempotency_key, quantity, unit_price, currency,
        placed_reference, created_at, status, expires_at, revision, confirmed_reference, updated_at
    )
    SELECT o.* FROM JSON_TABLE(orders, '$[*]' COLUMNS (
        item BIGINT PATH '$[0]', id BIGINT PATH '$[1]', buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[2]',
        slot_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[3]', slot_number BIGINT PATH '$[4]',
        idempotency_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[5]', quantity BIGINT PATH '$[6]',
        unit_price BIGINT PATH '$[7]', currency VARCHAR(3) CHARACTER SET utf8mb4 PATH '$[8]',
        placed_reference VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[9]', created_at BIGINT PATH '$[10]',
        new_status VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[11]', new_expires_at BIGINT PATH '$[12]',
        new_revision BIGINT PATH '$[13]', new_reference VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[14]',
        new_updated_at BIGINT PATH '$[15]'
    )) o
    -- Assignments run from left to right, so the revision comes last.
    ON DUPLICATE KEY UPDATE
        status = IF(revision < new_revision, CAST(new_status AS BINARY), status),
        expires_at = IF(revision < new_revision, new_expires_at, expires_at),
        confirmed_reference = IF(revision < new_revision, CAST(new_reference AS BINARY), confirmed_reference),
        updated_at = IF(revision < new_revision, new_updated_at, updated_at),
        revision = GREATEST(revision, new_revision);

    CALL hotrow_adjust(adjustments, '');

    INSERT INTO hotrow_ledger
    SELECT moved_item, e.* FROM JSON_TABLE(entries, '$[*]' COLUMNS (
        version BIGINT PATH '$[0]', written_at BIGINT PATH '$[1]', available BIGINT PATH '$[2]',
        reserved BIGINT PATH '$[3]', sold BIGINT PATH '$[4]', events MEDIUMTEXT CHARACTER SET utf8mb4 PATH '$[5]'
    )) e;

    CALL hotrow_revise(revisions, '');

    COMMIT;
END //

-- Deletes one page of what a move left behind: a range of orders, a range of the ledger, and some adjustments.
--
-- Locks: the item's row, first. A late page must not empty an item that has moved back.
-- Returns: how many adjustments went. Signals HR001 unless the row is `moved` at this epoch.
-- Replay: deletes the next adjustments, if any.
CREATE PROCEDURE hotrow_purge(
    moved_item BIGINT, move_epoch BIGINT, after_id BIGINT, through_id BIGINT, after_version BIGINT, page_size BIGINT
)
SQL SECURITY INVOKER
BEGIN
    DECLARE affected BIGINT;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;

    START TRANSACTION;

    SELECT COUNT(*) INTO affected FROM hotrow_items
    WHERE number = moved_item AND placement = _binary 'moved' AND epoch = move_epoch
    LOCK IN SHARE MODE;
    IF affected <> 1 THEN
        SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'the item is not moved at this epoch';
    END IF;

    DELETE hotrow_orders FROM hotrow_orders FORCE INDEX (PRIMARY)
    WHERE item = moved_item AND id > after_id AND id <= through_id;
    DELETE hotrow_ledger FROM hotrow_ledger FORCE INDEX (PRIMARY)
    WHERE item = moved_item AND version > after_version AND version <= after_version + page_size;
    DELETE FROM hotrow_adjustments WHERE item = moved_item ORDER BY idempotency_key LIMIT page_size;
    SET affected = ROW_COUNT();

    COMMIT;
    SELECT affected;
END //
