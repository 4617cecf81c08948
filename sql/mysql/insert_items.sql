CALL hotrow_add_items($1)
