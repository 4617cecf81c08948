SELECT 1 FROM sqlite_schema WHERE name = 'hotrow_orders_any_buyer'
