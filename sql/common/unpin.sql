DELETE FROM hotrow_pins WHERE id = $1
