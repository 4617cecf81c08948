INSERT INTO hotrow_known_stores (store) VALUES ($1)
