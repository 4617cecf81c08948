-- Adds a worker number that has never been leased.
INSERT INTO hotrow_instances (worker, instance, ids_until, seen_at) VALUES ($1, 0, 0, 0)
