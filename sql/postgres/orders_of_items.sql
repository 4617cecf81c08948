-- The first rows of the items $1 through $2. Shaped like orders.sql, for its reason.
SELECT * FROM (SELECT * FROM hotrow_orders WHERE item >= (SELECT $1) ORDER BY item, id LIMIT $3) page
WHERE item <= $2 ORDER BY item, id
