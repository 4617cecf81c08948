-- These find orders without their item. The condition holds for every order. Only a search states it, so no
-- other statement's plan can stray into these indexes.
CREATE INDEX hotrow_orders_any_id ON hotrow_orders (id) WHERE quantity > 0;
CREATE INDEX hotrow_orders_any_buyer ON hotrow_orders (buyer_hash, id) WHERE quantity > 0;
