-- hotrow's own rows, for trials with too many items to list each one's orders over HTTP.
SELECT id FROM hotrow_orders
