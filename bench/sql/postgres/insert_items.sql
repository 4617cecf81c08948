INSERT INTO items (id, available) SELECT * FROM unnest($1::text[], $2::bigint[])
