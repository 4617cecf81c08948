INSERT INTO units (item, unit) SELECT * FROM unnest($1::text[], $2::bigint[])
