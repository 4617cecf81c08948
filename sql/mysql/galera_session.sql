-- Run on every new connection to a Galera node, which answers from the past unless told to catch up.
-- Writes wait too: an UPDATE that matches no stale row is never certified, so nothing else would catch it.
-- Dirty reads would let a node that is cut off from the cluster go on answering.
SET SESSION wsrep_sync_wait = 7, wsrep_dirty_reads = OFF
