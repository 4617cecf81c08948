SET default_transaction_isolation = 'read committed';
-- The tables start empty, and a plan cached then could stay a sequential scan as they fill.
SET enable_seqscan = off;
SET jit = off
