SELECT 1::bigint WHERE to_regclass('hotrow_orders_any_buyer') IS NOT NULL
