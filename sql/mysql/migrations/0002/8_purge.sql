-- These two run with their owner's rights, so that no other role needs the right to delete.

-- Deletes one page of an item that has moved away or been deleted: a range of orders, a range of the ledger, and
-- some adjustments and standings.
--
-- Locks: the item's row, first. A late page must not empty an item that has moved back.
-- Returns: 0 once no adjustment or standing is left. Signals HR001 unless the row is `moved` or `deleted` at this epoch.
-- Replay: deletes the next adjustments and standings, if any.
CREATE PROCEDURE hotrow_purge(
    moved_item BIGINT, move_epoch BIGINT, after_id BIGINT, through_id BIGINT, after_version BIGINT, page_size BIGINT
)
SQL SECURITY DEFINER
BEGIN
    DECLARE affected BIGINT;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;

    START TRANSACTION;

    SELECT COUNT(*) INTO affected FROM hotrow_items
    WHERE number = moved_item AND placement IN (_binary 'moved', _binary 'deleted') AND epoch = move_epoch
    LOCK IN SHARE MODE;
    IF affected <> 1 THEN
        SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'the item is not gone at this epoch';
    END IF;

    DELETE hotrow_orders FROM hotrow_orders FORCE INDEX (PRIMARY)
    WHERE item = moved_item AND id > after_id AND id <= through_id;
    DELETE hotrow_references FROM hotrow_references FORCE INDEX (PRIMARY)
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

-- The last step of a deletion in one store: removes the item's row, and marks its number as used.
--
-- Parameters: the item, and whether the caller has purged it here. If not, it is to have no row.
-- Locks: the item's row, and then its details, which a late insert of the item needs too.
-- Replay: changes nothing that matters. Signals HR001 if the item still has a row.
CREATE PROCEDURE hotrow_remove_item(deleted_item BIGINT, is_purged BIGINT)
SQL SECURITY DEFINER
BEGIN
    DECLARE freed_id VARBINARY(255);
    DECLARE rows_left BIGINT;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;

    START TRANSACTION;

    SELECT MAX(id) INTO freed_id FROM hotrow_items WHERE number = deleted_item FOR UPDATE;
    DELETE FROM hotrow_items WHERE number = deleted_item AND placement = _binary 'deleted' AND is_purged = 1;

    INSERT INTO hotrow_details (item, deleted_at) SELECT deleted_item, now FROM hotrow_clock
    ON DUPLICATE KEY UPDATE title = NULL, description = NULL, deleted_at = VALUES(deleted_at);

    SELECT COUNT(*) INTO rows_left FROM hotrow_items WHERE number = deleted_item;
    IF rows_left > 0 THEN
        SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'the item still has a row';
    END IF;
    DELETE FROM hotrow_variants WHERE item = deleted_item;
    DELETE FROM hotrow_pins WHERE id = freed_id;

    COMMIT;
END //
