-- Inserting a JSON row here writes an item's rules, details and variants. A variant that exists gets its price and
-- title, and keeps its counters. The caller has checked the item's revision.
CREATE VIEW hotrow_item_revisions AS SELECT NULL AS revision;
CREATE TRIGGER hotrow_revise INSTEAD OF INSERT ON hotrow_item_revisions
BEGIN
    UPDATE hotrow_items
    SET price = NEW.revision ->> 1, currency = NEW.revision ->> 2, per_buyer_limit = NEW.revision ->> 3,
        starts_at = NEW.revision ->> 4, ends_at = NEW.revision ->> 5, hold_seconds = NEW.revision ->> 6,
        is_public = NEW.revision ->> 7, challenge = NEW.revision ->> 8, paused = NEW.revision ->> 9
    WHERE number = NEW.revision ->> 0;

    UPDATE hotrow_details SET title = NEW.revision ->> 10, description = NEW.revision ->> 11
    WHERE item = NEW.revision ->> 0;

    INSERT INTO hotrow_variants
    SELECT NEW.revision ->> 0, value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5,
           value ->> 6, value ->> 7
    FROM json_each(NEW.revision ->> 12) WHERE true
    ON CONFLICT (item, number) DO UPDATE SET price = excluded.price, title = excluded.title;
END;
