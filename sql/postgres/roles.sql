-- Step 1 of 3, as a superuser in the store's database. Then give each role a password, run
-- `hotrow schema apply` as hotrow_owner, and run grants.sql.

CREATE ROLE hotrow_owner LOGIN;
CREATE ROLE hotrow_service LOGIN;
CREATE ROLE hotrow_migrator LOGIN;

CREATE SCHEMA hotrow AUTHORIZATION hotrow_owner;

-- Set on the roles, because PgBouncer passes on no setting from a client's start-up packet.
ALTER ROLE hotrow_owner SET search_path = hotrow;
ALTER ROLE hotrow_service SET search_path = hotrow;
ALTER ROLE hotrow_migrator SET search_path = hotrow;

-- One second more than the store's `timeout`.
ALTER ROLE hotrow_service SET statement_timeout = '4s';
ALTER ROLE hotrow_migrator SET statement_timeout = '4s';
