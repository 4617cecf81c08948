-- The least that hotrow needs. Run it as an administrator, after roles.sql and after every
-- `hotrow schema apply`.
--
--   hotrow_owner     changes the schema: `hotrow schema apply`
--   hotrow_service   `hotrow serve`, `hotrow items`, `hotrow audit`
--   hotrow_migrator  `hotspot-migrator`
--
-- Neither of these two can delete an order or a ledger row, except through hotrow_purge, once its item is gone.

GRANT SELECT ON hotrow.* TO hotrow_service, hotrow_migrator;
GRANT INSERT, UPDATE ON hotrow.hotrow_items TO hotrow_service, hotrow_migrator;
GRANT INSERT, UPDATE ON hotrow.hotrow_details TO hotrow_service, hotrow_migrator;
GRANT INSERT, UPDATE ON hotrow.hotrow_variants TO hotrow_service, hotrow_migrator;
GRANT INSERT, UPDATE (status, expires_at, revision, confirmed_reference, updated_at, refunds) ON hotrow.hotrow_orders
    TO hotrow_service;
GRANT INSERT, UPDATE ON hotrow.hotrow_standings TO hotrow_service, hotrow_migrator;
GRANT INSERT, UPDATE ON hotrow.hotrow_references TO hotrow_service, hotrow_migrator;
GRANT INSERT ON hotrow.hotrow_adjustments TO hotrow_service, hotrow_migrator;
GRANT INSERT ON hotrow.hotrow_ledger TO hotrow_service, hotrow_migrator;
GRANT EXECUTE ON PROCEDURE hotrow.hotrow_add_items TO hotrow_service, hotrow_migrator;
GRANT EXECUTE ON PROCEDURE hotrow.hotrow_adjust TO hotrow_service, hotrow_migrator;
GRANT EXECUTE ON PROCEDURE hotrow.hotrow_revise TO hotrow_service, hotrow_migrator;
GRANT EXECUTE ON PROCEDURE hotrow.hotrow_note_references TO hotrow_service, hotrow_migrator;
GRANT EXECUTE ON PROCEDURE hotrow.hotrow_purge TO hotrow_service, hotrow_migrator;

GRANT INSERT, UPDATE ON hotrow.hotrow_instances TO hotrow_service;
GRANT EXECUTE ON PROCEDURE hotrow.hotrow_commit TO hotrow_service;
GRANT EXECUTE ON PROCEDURE hotrow.hotrow_remove_item TO hotrow_service;
GRANT EXECUTE ON PROCEDURE hotrow.hotrow_erase TO hotrow_service;

-- MariaDB wants UPDATE on every column that an INSERT ... ON DUPLICATE KEY UPDATE inserts.
GRANT INSERT, UPDATE ON hotrow.hotrow_orders TO hotrow_migrator;
GRANT DELETE ON hotrow.hotrow_variants TO hotrow_migrator;
GRANT INSERT, DELETE ON hotrow.hotrow_pins TO hotrow_migrator;
GRANT EXECUTE ON PROCEDURE hotrow.hotrow_copy TO hotrow_migrator;
