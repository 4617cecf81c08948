SELECT coalesce(max(version), 0) FROM hotrow_schema
