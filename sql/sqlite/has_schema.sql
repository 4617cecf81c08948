SELECT 1 FROM sqlite_schema WHERE name = 'hotrow_schema'
