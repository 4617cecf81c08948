SELECT 1::bigint WHERE to_regclass('hotrow_schema') IS NOT NULL
