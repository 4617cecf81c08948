SELECT id FROM hotrow_pins ORDER BY id
