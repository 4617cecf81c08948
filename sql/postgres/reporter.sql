-- A role for analysts, which reads the two report views and nothing else. Run it as a superuser after
-- `hotrow schema apply`, and give the role a password.

CREATE ROLE hotrow_reporter LOGIN;
ALTER ROLE hotrow_reporter SET search_path = hotrow;

GRANT USAGE ON SCHEMA hotrow TO hotrow_reporter;
GRANT SELECT ON hotrow.hotrow_report_items, hotrow.hotrow_report_orders TO hotrow_reporter;
