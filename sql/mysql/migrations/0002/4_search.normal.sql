-- These find orders without their item.
SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.statistics
        WHERE table_schema = DATABASE() AND table_name = 'hotrow_orders' AND index_name = 'hotrow_orders_any_id'
    ),
    'DO 0',
    'ALTER TABLE hotrow_orders ADD INDEX hotrow_orders_any_id (id), ADD INDEX hotrow_orders_any_buyer (buyer_hash, id)'
) //
PREPARE change_once FROM @change //
EXECUTE change_once //
