SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = current_schema()
