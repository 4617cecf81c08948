-- The version, and the settings that decide how durable and how fast a commit is.
SHOW VARIABLES
WHERE Variable_name IN ('version', 'innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog', 'binlog_format',
                        'innodb_buffer_pool_size', 'innodb_log_file_size', 'innodb_redo_log_capacity',
                        'max_connections')
