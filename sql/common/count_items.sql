SELECT count(*) FROM hotrow_items
