-- The WAL segments that exist, and how many of them min_wal_size keeps for reuse.
SELECT count(*), pg_size_bytes(current_setting('min_wal_size')) / pg_size_bytes(current_setting('wal_segment_size'))
FROM pg_ls_waldir()
WHERE name ~ '^[0-9A-F]{24}$'
