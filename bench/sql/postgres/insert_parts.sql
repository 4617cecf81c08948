INSERT INTO stock_parts (item, part, available) SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[])
