SELECT 1 FROM information_schema.statistics
WHERE table_schema = DATABASE() AND table_name = 'hotrow_orders' AND index_name = 'hotrow_orders_any_buyer'
