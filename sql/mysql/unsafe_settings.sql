-- The settings under which a crash can undo a commit, or one that a reader has seen: name, value,
-- and the value needed.
SELECT 'innodb_flush_log_at_trx_commit', CAST(@@innodb_flush_log_at_trx_commit AS CHAR), '1'
FROM DUAL WHERE @@innodb_flush_log_at_trx_commit <> 1
UNION ALL
SELECT 'log_bin', 'OFF', 'ON' FROM DUAL WHERE @@log_bin = 0
UNION ALL
SELECT 'sync_binlog', CAST(@@sync_binlog AS CHAR), '1' FROM DUAL WHERE @@sync_binlog <> 1
