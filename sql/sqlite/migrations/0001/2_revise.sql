-- Inserting a JSON row here writes an item's rules and details. The caller has checked its revision.
CREATE VIEW hotrow_revisions AS SELECT NULL AS revision;
CREATE TRIGGER hotrow_revise INSTEAD OF INSERT ON hotrow_revisions
BEGIN
    UPDATE hotrow_items
    SET price = NEW.revision ->> 1, currency = NEW.revision ->> 2, per_buyer_limit = NEW.revision ->> 3,
        starts_at = NEW.revision ->> 4, ends_at = NEW.revision ->> 5, hold_seconds = NEW.revision ->> 6,
        is_public = NEW.revision ->> 7, challenge = NEW.revision ->> 8
    WHERE number = NEW.revision ->> 0;

    REPLACE INTO hotrow_details VALUES (NEW.revision ->> 0, NEW.revision ->> 9, NEW.revision ->> 10);
END;
