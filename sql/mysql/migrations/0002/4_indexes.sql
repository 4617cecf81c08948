-- The slot index guards the idempotency key, and that a buyer has one first order.
SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.statistics
        WHERE table_schema = DATABASE() AND table_name = 'hotrow_orders' AND index_name = 'hotrow_orders_slot'
    ),
    'DO 0',
    'ALTER TABLE hotrow_orders
     ADD CONSTRAINT hotrow_orders_slot UNIQUE (item, buyer_hash, slot), ADD INDEX hotrow_orders_due (due_at, id, item)'
) //
PREPARE change_once FROM @change //
EXECUTE change_once //
