CALL sell_unit($1, $2, $3, $4, $5, $6, $7)
