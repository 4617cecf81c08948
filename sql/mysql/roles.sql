-- Step 1 of 3, as an administrator. Then open each account with
-- ALTER USER ... IDENTIFIED BY '...' ACCOUNT UNLOCK, run `hotrow schema apply` as hotrow_owner,
-- and run grants.sql.

CREATE USER hotrow_owner, hotrow_service, hotrow_migrator ACCOUNT LOCK;

CREATE DATABASE hotrow;

GRANT CREATE, ALTER, DROP, INDEX, CREATE VIEW, CREATE ROUTINE, ALTER ROUTINE, SELECT, INSERT, UPDATE, DELETE
    ON hotrow.* TO hotrow_owner;
