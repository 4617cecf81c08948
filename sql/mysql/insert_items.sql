CALL hotrow_insert_items($1)
