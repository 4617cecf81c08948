-- A lane's COMMIT: one batch for each of some items, all or nothing, in one round trip.
--
-- Parameters: whether to wait for the hot row; whether to skip repeats; the first and last id of the
--   batch that must commit before this one, if any; eight tables as JSON arrays of rows. A row of `placed`
--   has what a batch's orders share, and then the orders. A row may end early, and NULL stands for the
--   usual value. JSON_TABLE may truncate in silence, so each text column is as wide as hotrow's limit on it.
--   Only a lone batch waits, skips repeats or follows another.
-- Locks: when waiting, the orders, an order of the batch that it follows, and then the hot row.
--   When not, the hot rows first, leaving out the batch of any that is locked.
-- Returns: a row for each batch that is written. A failed guard signals HR001 or a duplicate key.
-- Replay: fails on the orders' keys or revisions, the adjustment's key or the rules' revision.
CREATE PROCEDURE hotrow_commit(
    waits BIGINT, skips_repeats BIGINT, leader_first_id BIGINT, leader_last_id BIGINT,
    batches LONGTEXT CHARACTER SET utf8mb4,
    placed LONGTEXT CHARACTER SET utf8mb4,
    changed_orders LONGTEXT CHARACTER SET utf8mb4,
    variants LONGTEXT CHARACTER SET utf8mb4,
    standings LONGTEXT CHARACTER SET utf8mb4,
    adjustments LONGTEXT CHARACTER SET utf8mb4,
    revisions LONGTEXT CHARACTER SET utf8mb4,
    referenced_orders LONGTEXT CHARACTER SET utf8mb4
)
SQL SECURITY INVOKER
BEGIN
    DECLARE locked TEXT CHARACTER SET utf8mb4 DEFAULT '';
    DECLARE locked_count, affected, inserted, warned, sent, repeated_reserved, repeated_sold, leader_orders BIGINT DEFAULT 0;
    DECLARE looks_left BIGINT DEFAULT 50;
    DECLARE first_item BIGINT DEFAULT JSON_EXTRACT(batches, '$[0][0]');
    DECLARE repeated_ids MEDIUMTEXT CHARACTER SET utf8mb4;
    -- A lock wait that times out undoes one statement only.
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;

    START TRANSACTION;

    IF waits = 0 THEN
        SELECT COALESCE(GROUP_CONCAT(b.item), ''), COUNT(*) INTO locked, locked_count
        FROM JSON_TABLE(batches, '$[*]' COLUMNS (item BIGINT PATH '$[0]')) b
        WHERE (SELECT version FROM hotrow_items WHERE number = b.item FOR UPDATE SKIP LOCKED) IS NULL;
    END IF;

    IF LENGTH(placed) > 2 THEN
        -- IGNORE turns every failure into a warning, so the rows and the warnings are counted.
        INSERT IGNORE INTO hotrow_orders (
            item, id, buyer_hash, slot, quantity, unit_price, created_at, expires_at, revision, updated_at, status,
            currency, buyer, idempotency_key, placed_reference, variant_lines
        )
        SELECT s.item, o.id, o.buyer_hash, COALESCE(o.slot, 0), COALESCE(o.quantity, 1), s.unit_price, s.created_at,
               s.expires_at, 0, s.created_at, s.status, s.currency, o.buyer, o.idempotency_key, o.reference, o.variant_lines
        FROM JSON_TABLE(placed, '$[*]' COLUMNS (
            item BIGINT PATH '$[0]', unit_price BIGINT PATH '$[1]', currency VARCHAR(3) CHARACTER SET utf8mb4 PATH '$[2]',
            created_at BIGINT PATH '$[3]', status VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[4]',
            expires_at BIGINT PATH '$[5]', orders JSON PATH '$[6]'
        )) s
        -- With a NESTED PATH, MariaDB would read the shared values again for each order.
        CROSS JOIN JSON_TABLE(s.orders, '$[*]' COLUMNS (
            id BIGINT PATH '$[0]', buyer_hash BIGINT PATH '$[1]', buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[2]',
            idempotency_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[3]', quantity BIGINT PATH '$[4]',
            slot BIGINT PATH '$[5]', reference VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[6]',
            variant_lines MEDIUMTEXT CHARACTER SET utf8mb4 PATH '$[7]'
        )) o
        WHERE locked_count = 0 OR NOT FIND_IN_SET(s.item, locked);
        GET DIAGNOSTICS inserted = ROW_COUNT, warned = NUMBER;
        SELECT COALESCE(SUM(b.orders), 0) INTO sent
        FROM JSON_TABLE(batches, '$[*]' COLUMNS (item BIGINT PATH '$[0]', orders BIGINT PATH '$[9]')) b
        WHERE NOT FIND_IN_SET(b.item, locked);
        IF inserted + warned > sent THEN
            SIGNAL SQLSTATE '22000' SET MESSAGE_TEXT = 'a value of an order does not fit its column';
        END IF;
    END IF;

    IF inserted < sent AND inserted > 0 AND skips_repeats = 1 THEN
        -- A repeat is a first order whose slot holds the same order under another id.
        SELECT COUNT(*), CONCAT('[', GROUP_CONCAT(n.id), ']'),
               SUM(IF(n.status = 'reserved', o.quantity, 0)), SUM(IF(n.status = 'reserved', 0, o.quantity))
        INTO affected, repeated_ids, repeated_reserved, repeated_sold
        FROM JSON_TABLE(placed, '$[0]' COLUMNS (
            status VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[4]',
            NESTED PATH '$[6][*]' COLUMNS (
                id BIGINT PATH '$[0]', buyer_hash BIGINT PATH '$[1]', buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[2]',
                idempotency_key VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[3]', quantity BIGINT PATH '$[4]',
                slot BIGINT PATH '$[5]'
            )
        )) n
        STRAIGHT_JOIN hotrow_orders o FORCE INDEX (hotrow_orders_slot)
            ON o.item = first_item AND o.buyer_hash = n.buyer_hash AND o.slot = COALESCE(n.slot, 0)
        WHERE o.id <> n.id AND o.slot < 65536 AND o.buyer = CAST(n.buyer AS BINARY)
          AND o.idempotency_key = CAST(n.idempotency_key AS BINARY) AND o.quantity = COALESCE(n.quantity, 1);
        SET inserted = inserted + affected;
    END IF;
    IF inserted < sent THEN
        SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'a slot was taken after it was read';
    END IF;

    IF LENGTH(changed_orders) > 2 THEN
        UPDATE JSON_TABLE(changed_orders, '$[*]' COLUMNS (
            item BIGINT PATH '$[0]', id BIGINT PATH '$[1]', status VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[2]',
            revision BIGINT PATH '$[3]', updated_at BIGINT PATH '$[4]', expires_at BIGINT PATH '$[5]',
            reference VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[6]', refunds MEDIUMTEXT CHARACTER SET utf8mb4 PATH '$[7]'
        )) c
        STRAIGHT_JOIN hotrow_orders o FORCE INDEX (PRIMARY) ON o.item = c.item AND o.id = c.id
        SET o.status = c.status, o.expires_at = c.expires_at, o.revision = c.revision,
            o.confirmed_reference = c.reference, o.updated_at = c.updated_at, o.refunds = c.refunds
        WHERE o.revision = c.revision - 1 AND NOT FIND_IN_SET(c.item, locked);
        SET affected = ROW_COUNT();
        IF affected <> (
            SELECT COUNT(*) FROM JSON_TABLE(changed_orders, '$[*]' COLUMNS (item BIGINT PATH '$[0]')) c
            WHERE NOT FIND_IN_SET(c.item, locked)
        ) THEN
            SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'an order changed after it was read';
        END IF;
    END IF;

    IF LENGTH(referenced_orders) > 2 THEN
        CALL hotrow_note_references(referenced_orders, locked);
    END IF;

    IF LENGTH(adjustments) > 2 THEN
        CALL hotrow_adjust(adjustments, locked);
    END IF;

    -- A leader that is not there has failed, or has been overtaken on its way here.
    WHILE leader_first_id IS NOT NULL AND leader_orders = 0 DO
        SELECT COUNT(*) INTO leader_orders FROM (
            SELECT id FROM hotrow_orders FORCE INDEX (PRIMARY)
            WHERE item = first_item AND id BETWEEN leader_first_id AND leader_last_id LIMIT 1 LOCK IN SHARE MODE
        ) leader;
        IF leader_orders = 0 AND looks_left = 0 THEN
            SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'the batch before this one has not committed';
        ELSEIF leader_orders = 0 THEN
            SET looks_left = looks_left - 1;
            DO SLEEP(0.001);
        END IF;
    END WHILE;

    UPDATE JSON_TABLE(batches, '$[*]' COLUMNS (
        item BIGINT PATH '$[0]', rules_revision BIGINT PATH '$[1]', deadline BIGINT PATH '$[2]',
        available BIGINT PATH '$[3]', reserved BIGINT PATH '$[4]', sold BIGINT PATH '$[5]', revised BIGINT PATH '$[6]',
        expected BIGINT PATH '$[10]'
    )) b
    STRAIGHT_JOIN hotrow_items i FORCE INDEX (PRIMARY) ON i.number = b.item
    SET i.available = i.available + b.available + repeated_reserved + repeated_sold,
        i.reserved = i.reserved + b.reserved - repeated_reserved, i.sold = i.sold + b.sold - repeated_sold,
        i.version = i.version + 1, i.rules_revision = i.rules_revision + b.revised
    WHERE NOT FIND_IN_SET(b.item, locked)
      AND i.available + b.available + repeated_reserved + repeated_sold >= 0
      AND i.available = COALESCE(b.expected, i.available)
      AND i.rules_revision = b.rules_revision
      AND i.placement = _binary 'active'
      AND TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) < b.deadline;
    SET affected = ROW_COUNT();
    IF affected <> JSON_LENGTH(batches) - locked_count THEN
        SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'an item changed after it was read';
    END IF;

    INSERT INTO hotrow_ledger
    SELECT i.number, i.version, b.written_at, b.available + repeated_reserved + repeated_sold,
           b.reserved - repeated_reserved, b.sold - repeated_sold, b.events, repeated_ids
    FROM JSON_TABLE(batches, '$[*]' COLUMNS (
        item BIGINT PATH '$[0]', available BIGINT PATH '$[3]', reserved BIGINT PATH '$[4]', sold BIGINT PATH '$[5]',
        written_at BIGINT PATH '$[7]', events MEDIUMTEXT CHARACTER SET utf8mb4 PATH '$[8]'
    )) b
    STRAIGHT_JOIN hotrow_items i FORCE INDEX (PRIMARY) ON i.number = b.item
    WHERE NOT FIND_IN_SET(b.item, locked);

    -- These come after the hot row, so that lone and shared commits lock in the same order.
    IF LENGTH(variants) > 2 THEN
        UPDATE JSON_TABLE(variants, '$[*]' COLUMNS (
            item BIGINT PATH '$[0]', number BIGINT PATH '$[1]', available BIGINT PATH '$[2]', reserved BIGINT PATH '$[3]',
            sold BIGINT PATH '$[4]', expected BIGINT PATH '$[5]'
        )) c
        STRAIGHT_JOIN hotrow_variants v FORCE INDEX (PRIMARY) ON v.item = c.item AND v.number = c.number
        SET v.available = v.available + c.available, v.reserved = v.reserved + c.reserved, v.sold = v.sold + c.sold
        WHERE NOT FIND_IN_SET(c.item, locked)
          AND (v.available IS NULL OR v.available + c.available >= 0 AND v.available = COALESCE(c.expected, v.available));
        SET affected = ROW_COUNT();
        IF affected <> (
            SELECT COUNT(*) FROM JSON_TABLE(variants, '$[*]' COLUMNS (item BIGINT PATH '$[0]')) c
            WHERE NOT FIND_IN_SET(c.item, locked)
        ) THEN
            SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'a variant changed after it was read';
        END IF;
    END IF;

    IF LENGTH(standings) > 2 THEN
        INSERT INTO hotrow_standings
        SELECT c.* FROM JSON_TABLE(standings, '$[*]' COLUMNS (
            item BIGINT PATH '$[0]', buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]',
            more_held BIGINT PATH '$[2]', more_returned BIGINT PATH '$[3]'
        )) c
        WHERE NOT FIND_IN_SET(c.item, locked)
        ON DUPLICATE KEY UPDATE held = held + more_held, returned = returned + more_returned;
        SELECT COUNT(*) INTO affected
        FROM JSON_TABLE(standings, '$[*]' COLUMNS (
            item BIGINT PATH '$[0]', buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[1]', held_max BIGINT PATH '$[4]'
        )) c
        STRAIGHT_JOIN hotrow_standings s FORCE INDEX (PRIMARY) ON s.item = c.item AND s.buyer = CAST(c.buyer AS BINARY)
        WHERE s.held > c.held_max AND NOT FIND_IN_SET(c.item, locked);
        IF affected > 0 THEN
            SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'a buyer ordered more after being read';
        END IF;
    END IF;

    IF LENGTH(revisions) > 2 THEN
        CALL hotrow_revise(revisions, locked);
    END IF;

    -- These rows reach the client before the commit, so it also waits for the call's own result.
    SELECT i.number, i.version, i.available, i.reserved, i.sold, repeated_ids
    FROM JSON_TABLE(batches, '$[*]' COLUMNS (item BIGINT PATH '$[0]')) b
    STRAIGHT_JOIN hotrow_items i FORCE INDEX (PRIMARY) ON i.number = b.item
    WHERE NOT FIND_IN_SET(b.item, locked);

    COMMIT;
END //
