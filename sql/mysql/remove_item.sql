CALL hotrow_remove_item($1, $2)
