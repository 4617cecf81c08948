-- Applies one page of a move to its target: ledger entries, the rows that they name, the rules and
-- the variants.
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
        buyer, idempotency_key, placed_reference, confirmed_reference, variant_lines, refunds
    )
    SELECT o.* FROM JSON_TABLE(orders, '$[*]' COLUMNS (
        item BIGINT PATH '$[0]', id BIGINT PATH '$[1]', buyer_hash BIGINT PATH '$[2]', slot BIGINT PATH '$[3]',
        quantity BIGINT PATH '$[4]', unit_price BIGINT PATH '$[5]', created_at BIGINT PATH '$[6]',
        new_expires_at BIGINT PATH '$[7]', new_revision BIGINT PATH '$[8]', new_updated_at BIGINT PATH '$[9]',
        new_status VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[10]', currency VARCHAR(3) CHARACTER SET utf8mb4 PATH '$[11]',
        buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[12]',
        idempotency_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[13]',
        placed_reference VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[14]',
        new_reference VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[15]',
        variant_lines MEDIUMTEXT CHARACTER SET utf8mb4 PATH '$[16]',
        new_refunds MEDIUMTEXT CHARACTER SET utf8mb4 PATH '$[17]'
    )) o
    -- Assignments run from left to right, so the revision comes last.
    ON DUPLICATE KEY UPDATE
        status = IF(revision < new_revision, CAST(new_status AS BINARY), status),
        expires_at = IF(revision < new_revision, new_expires_at, expires_at),
        confirmed_reference = IF(revision < new_revision, CAST(new_reference AS BINARY), confirmed_reference),
        updated_at = IF(revision < new_revision, new_updated_at, updated_at),
        refunds = IF(revision < new_revision, CAST(new_refunds AS BINARY), CAST(refunds AS BINARY)),
        revision = GREATEST(revision, new_revision);
    CALL hotrow_note_references(orders, '');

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

    DELETE FROM hotrow_variants WHERE item = moved_item;
    CALL hotrow_revise(revisions, '');

    COMMIT;
END //
