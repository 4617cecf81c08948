-- Gives some of a buyer's orders new names, and takes them out of the buyer's standing.
--
-- Parameters: the item, its epoch and its rules' revision; the time and the events of the ledger entry; the buyer, and
--   what these orders add to their standing; whether their first order is among them, which must go last; a JSON array
--   of rows.
-- Guards: no move has begun, so no store has a copy. Raising the rules' revision fails every batch that was
--   decided before, which could write an old reference again.
-- Locks: the orders, and then the hot row, as a commit does. It runs with its owner's rights.
-- Replay: signals HR001.
CREATE PROCEDURE hotrow_erase(
    erased_item BIGINT, item_epoch BIGINT, item_revision BIGINT, erased_at BIGINT, entry_events TEXT CHARACTER SET utf8mb4,
    old_buyer VARBINARY(255), units_held BIGINT, orders_returned BIGINT, is_last BIGINT, orders LONGTEXT CHARACTER SET utf8mb4
)
SQL SECURITY DEFINER
BEGIN
    DECLARE affected BIGINT;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;

    START TRANSACTION;

    UPDATE JSON_TABLE(orders, '$[*]' COLUMNS (
        id BIGINT PATH '$[1]', revision BIGINT PATH '$[2]', buyer_hash BIGINT PATH '$[3]',
        buyer VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[4]', refunds MEDIUMTEXT CHARACTER SET utf8mb4 PATH '$[5]'
    )) e
    STRAIGHT_JOIN hotrow_orders o FORCE INDEX (PRIMARY) ON o.item = erased_item AND o.id = e.id
    SET o.buyer_hash = e.buyer_hash, o.slot = 0, o.buyer = e.buyer, o.idempotency_key = e.buyer, o.refunds = e.refunds,
        o.placed_reference = NULL, o.confirmed_reference = NULL
    WHERE o.revision = e.revision;
    SET affected = ROW_COUNT();

    UPDATE hotrow_items SET version = version + 1, rules_revision = rules_revision + 1
    WHERE number = erased_item AND placement = _binary 'active' AND peer IS NULL AND epoch = item_epoch
      AND rules_revision = item_revision;
    IF ROW_COUNT() <> 1 OR affected <> JSON_LENGTH(orders) THEN
        SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'an item or an order changed after it was read';
    END IF;
    INSERT INTO hotrow_ledger
    SELECT number, version, erased_at, 0, 0, 0, entry_events, NULL FROM hotrow_items WHERE number = erased_item;

    DELETE hotrow_references FROM JSON_TABLE(orders, '$[*]' COLUMNS (id BIGINT PATH '$[1]')) e
    STRAIGHT_JOIN hotrow_references FORCE INDEX (PRIMARY)
        ON hotrow_references.item = erased_item AND hotrow_references.id = e.id;

    UPDATE hotrow_standings SET held = held - units_held, returned = returned - orders_returned
    WHERE item = erased_item AND buyer = old_buyer;
    DELETE FROM hotrow_standings WHERE item = erased_item AND buyer = old_buyer AND held = 0 AND returned = 0;
    SELECT COUNT(*) INTO affected FROM hotrow_standings WHERE item = erased_item AND buyer = old_buyer;
    IF is_last = 1 AND affected > 0 THEN
        SIGNAL SQLSTATE 'HR001' SET MESSAGE_TEXT = 'a buyer ordered more after being read';
    END IF;

    COMMIT;
END //
