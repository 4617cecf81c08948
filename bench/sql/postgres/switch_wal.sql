-- Moves on to the next WAL segment. A switch does nothing unless something was written since the last.
SELECT pg_logical_emit_message(false, 'hotrow_bench', '');
SELECT pg_switch_wal()
