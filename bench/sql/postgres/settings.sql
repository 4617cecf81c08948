-- The version, and the settings that decide how durable and how fast a commit is.
SELECT name::text, current_setting(name)
FROM pg_settings
WHERE name IN ('server_version', 'fsync', 'synchronous_commit', 'full_page_writes', 'wal_sync_method',
               'synchronous_standby_names', 'shared_buffers', 'min_wal_size', 'max_wal_size', 'max_connections')
