-- Applies one page of a move to its target: ledger entries, the rows that they name, and the rules.
--
-- Parameters: the item and the move's epoch; the version that the copy must be at, and the one it
--   reaches; the counters' deltas; five tables as JSON arrays of rows.
-- Locks: the item's row, first. The placement and epoch are checked under that lock.
-- Replay: signals HR001, as does any page that would not move the copy forward.
CREATE PROCEDURE hotrow_copy(
    moved_item BIGINT, move_epoch BIGINT, after_version BIGINT, through_version BIGINT,
    available_delta BIGINT, reserved_delta BIGINT, sold_delta BIGINT, new_rules_revision BIGINT,
    orders LONGTEXT CHARACTER SET utf8mb4,
    standings LONGTEXT CHARACTER SET utf8mb4,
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
        item, id, buyer_hash, slot, quantity, unit_price, created_at, expires_at, revision, updated_at, status, currency,
        buyer, idempotency_key, placed_reference, confirmed_reference
    )
    SELECT o.* FROM JSON_TABLE(orders, '$[*]' COLUMNS (
        item BIGINT PATH '$[0]', id BIGINT PATH '$[1]', buyer_hash BIGINT PATH '$[2]', slot BIGINT PATH '$[3]',
        quantity BIGINT PATH '$[4]', unit_price BIGINT PATH '$[5]', created_at BIGINT PATH '$[6]',
        new_expires_at BIGINT PATH '$[7]', new_revision BIGINT PATH '$[8]', new_updated_at BIGINT PATH '$[9]',
        new_status VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[10]', currency VARCHAR(3) CHARACTER SET utf8mb4 PATH '$[11]',
        buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[12]',
        idempotency_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[13]',
        placed_reference VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[14]',
        new_reference VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[15]'
    )) o
    -- Assignments run from left to right, so the revision comes last.
    ON DUPLICATE KEY UPDATE
        status = IF(revision < new_revision, CAST(new_status AS BINARY), status),
        expires_at = IF(revision < new_revision, new_expires_at, expires_at),
        confirmed_reference = IF(revision < new_revision, CAST(new_reference AS BINARY), confirmed_reference),
        updated_at = IF(revision < new_revision, new_updated_at, updated_at),
        revision = GREATEST(revision, new_revision);

    INSERT INTO hotrow_standings
    SELECT moved_item, s.* FROM JSON_TABLE(standings, '$[*]' COLUMNS (
        buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[0]', new_held BIGINT PATH '$[1]', new_returned BIGINT PATH '$[2]'
    )) s
    ON DUPLICATE KEY UPDATE held = new_held, returned = new_returned;

    CALL hotrow_adjust(adjustments, '');

    INSERT INTO hotrow_ledger
    SELECT moved_item, e.*, NULL FROM JSON_TABLE(entries, '$[*]' COLUMNS (
        version BIGINT PATH '$[0]', written_at BIGINT PATH '$[1]', available BIGINT PATH '$[2]',
        reserved BIGINT PATH '$[3]', sold BIGINT PATH '$[4]', events MEDIUMTEXT CHARACTER SET utf8mb4 PATH '$[5]'
    )) e;

    CALL hotrow_revise(revisions, '');

    COMMIT;
END //

-- Deletes one page of what a move left behind: a range of orders, a range of the ledger, and some
-- adjustments and standings.
--
-- Locks: the item's row, first. A late page must not empty an item that has moved back.
-- Returns: 0 once no adjustment or standing is left. Signals HR001 unless the row is `moved` at this epoch.
-- Replay: deletes the next adjustments and standings, if any.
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
    DELETE FROM hotrow_standings WHERE item = moved_item ORDER BY buyer LIMIT page_size;
    SET affected = affected + ROW_COUNT();

    COMMIT;
    SELECT affected;
END //
