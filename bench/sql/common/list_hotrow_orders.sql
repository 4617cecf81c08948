-- The ids of all of hotrow's orders in one store, for trials with many items.
SELECT id FROM hotrow_orders
