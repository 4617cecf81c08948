-- Under the default, REPEATABLE READ, gap locks would deadlock the inserts.
SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED
