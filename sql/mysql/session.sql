-- Run on every new connection. Under REPEATABLE READ, gap locks would deadlock the inserts.
-- $1 and $2 are the limit on a statement, in seconds for MariaDB and in milliseconds for MySQL. There it
-- covers only SELECT, and the limits on lock waits bound the rest.
SET NAMES utf8mb4;
SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET SESSION autocommit = 1, completion_type = 'NO_CHAIN', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',
    innodb_lock_wait_timeout = 1, lock_wait_timeout = 2, group_concat_max_len = 1048576,
    sql_select_limit = 18446744073709551615, sql_safe_updates = 0
    /*M! , max_statement_time = $1 */ /*!50708 , max_execution_time = $2 */
