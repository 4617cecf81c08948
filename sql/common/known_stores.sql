SELECT store FROM hotrow_known_stores
