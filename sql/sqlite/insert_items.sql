-- Adds items at their first stock, all or none. $1: a JSON array of rows. A replay is a constraint error, and so is
-- a number that has been deleted.
INSERT INTO hotrow_items (
    number, id, first_stock, available, reserved, sold, version, rules_revision, kind, placement, epoch, peer,
    lease_until, is_public, challenge
)
SELECT value ->> 0, value ->> 13, value ->> 14, value ->> 14, 0, 0, 0, value ->> 15, value ->> 16, value ->> 17,
       value ->> 18, value ->> 19, value ->> 20, 0, 0
FROM jsonb_each($1);

INSERT INTO hotrow_details (item) SELECT value ->> 0 FROM jsonb_each($1);

INSERT INTO hotrow_item_revisions SELECT value FROM jsonb_each($1)
