INSERT INTO hotrow_pins (id) VALUES ($1)
