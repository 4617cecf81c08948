-- Adds items at their first stock, all or none, from a JSON array of rows. A replay is a duplicate key.
CREATE PROCEDURE hotrow_insert_items(items LONGTEXT CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;

    START TRANSACTION;

    INSERT INTO hotrow_items (
        number, id, first_stock, available, reserved, sold, version, placement, epoch, peer, lease_until,
        rules_revision, is_public, challenge
    )
    SELECT r.number, r.id, r.stock, r.stock, 0, 0, 0, r.placement, r.epoch, r.peer, r.lease_until,
           r.rules_revision, 0, 0
    FROM JSON_TABLE(items, '$[*]' COLUMNS (
        number BIGINT PATH '$[0]', id VARCHAR(255) CHARACTER SET utf8mb4 PATH '$[11]', stock BIGINT PATH '$[12]',
        rules_revision BIGINT PATH '$[13]', placement VARCHAR(16) CHARACTER SET utf8mb4 PATH '$[14]',
        epoch BIGINT PATH '$[15]', peer VARCHAR(64) CHARACTER SET utf8mb4 PATH '$[16]',
        lease_until BIGINT PATH '$[17]'
    )) r;

    INSERT INTO hotrow_details (item)
    SELECT r.number FROM JSON_TABLE(items, '$[*]' COLUMNS (number BIGINT PATH '$[0]')) r;

    CALL hotrow_revise(items, '');

    COMMIT;
END //
