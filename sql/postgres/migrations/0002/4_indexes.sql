-- Guards the idempotency key, and that a buyer has one first order.
ALTER TABLE hotrow_orders ADD CONSTRAINT hotrow_orders_slot UNIQUE (item, buyer_hash, slot);

CREATE INDEX hotrow_orders_due ON hotrow_orders (expires_at, id, item) WHERE status = 'reserved';

CREATE INDEX hotrow_orders_reference ON hotrow_orders (coalesce(confirmed_reference, placed_reference), id)
WHERE coalesce(confirmed_reference, placed_reference) IS NOT NULL;

CREATE VIEW hotrow_holds AS SELECT expires_at, id, item FROM hotrow_orders WHERE status = 'reserved';
