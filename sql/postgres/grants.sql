-- The least that hotrow needs. Run it after roles.sql and after every `hotrow schema apply`.
--
--   hotrow_owner     owns the schema: `hotrow schema apply`
--   hotrow_service   `hotrow serve`, `hotrow items`, `hotrow audit`
--   hotrow_migrator  `hotspot-migrator`
--
-- Neither of these two can delete an order or a ledger row, except through hotrow_purge, once its item is gone.

SET search_path = hotrow;

REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA hotrow FROM PUBLIC;

GRANT USAGE ON SCHEMA hotrow TO hotrow_service, hotrow_migrator;
GRANT SELECT ON ALL TABLES IN SCHEMA hotrow TO hotrow_service, hotrow_migrator;
GRANT INSERT, UPDATE ON hotrow_items, hotrow_details, hotrow_variants, hotrow_standings
    TO hotrow_service, hotrow_migrator;
GRANT INSERT ON hotrow_orders, hotrow_adjustments, hotrow_ledger TO hotrow_service, hotrow_migrator;
GRANT UPDATE (status, expires_at, revision, confirmed_reference, updated_at, refunds) ON hotrow_orders
    TO hotrow_service, hotrow_migrator;
GRANT EXECUTE ON FUNCTION hotrow_read, hotrow_adjust, hotrow_revise, hotrow_revise_variants, hotrow_purge
    TO hotrow_service, hotrow_migrator;

GRANT INSERT, UPDATE ON hotrow_instances TO hotrow_service;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA hotrow TO hotrow_service;
REVOKE EXECUTE ON FUNCTION hotrow_copy FROM hotrow_service;

GRANT DELETE ON hotrow_variants TO hotrow_migrator;
GRANT INSERT, DELETE ON hotrow_pins TO hotrow_migrator;
GRANT EXECUTE ON FUNCTION hotrow_copy TO hotrow_migrator;
