-- Run on every new connection. `fullfsync` makes macOS flush the drive's own cache too.
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA temp_store = MEMORY;
PRAGMA wal_autocheckpoint = 10000;
PRAGMA journal_size_limit = 67108864
