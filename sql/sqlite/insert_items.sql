-- Adds items at their first stock, all or none. $1: a JSON array of rows. A replay is a constraint error.
INSERT INTO hotrow_items (
    number, id, first_stock, available, reserved, sold, version, placement, epoch, peer, lease_until,
    rules_revision, is_public, challenge
)
SELECT value ->> 0, value ->> 11, value ->> 12, value ->> 12, 0, 0, 0, value ->> 14, value ->> 15, value ->> 16,
       value ->> 17, value ->> 13, 0, 0
FROM jsonb_each($1);

INSERT INTO hotrow_revisions SELECT value FROM jsonb_each($1)
