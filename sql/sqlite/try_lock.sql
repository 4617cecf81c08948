-- Whether some items' rows could be locked now. There is one lock for the whole file, and this waits for it.
INSERT INTO hotrow_guard SELECT true;

SELECT number, id, placement, version, 1 FROM hotrow_items WHERE number IN (SELECT value ->> 0 FROM jsonb_each($1))
