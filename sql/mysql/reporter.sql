-- An account for analysts, which reads the two report views and nothing else. Run it as an administrator after
-- `hotrow schema apply`, and open the account with ALTER USER ... IDENTIFIED BY '...' ACCOUNT UNLOCK.

CREATE USER hotrow_reporter ACCOUNT LOCK;

GRANT SELECT ON hotrow.hotrow_report_items TO hotrow_reporter;
GRANT SELECT ON hotrow.hotrow_report_orders TO hotrow_reporter;
