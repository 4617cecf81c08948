-- Run on every new connection. Under REPEATABLE READ, gap locks would deadlock the inserts.
SET NAMES utf8mb4;
SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET SESSION autocommit = 1, completion_type = 'NO_CHAIN', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',
    innodb_lock_wait_timeout = 1, lock_wait_timeout = 2, group_concat_max_len = 1048576,
    sql_select_limit = 18446744073709551615, sql_safe_updates = 0
