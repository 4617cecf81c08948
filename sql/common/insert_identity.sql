-- Names an empty store. Of two that try at once, one meets the primary key.
INSERT INTO hotrow_identity (singleton, store, deployment) VALUES (1, $1, $2)
