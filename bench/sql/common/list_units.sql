SELECT item, COUNT(*) FROM units GROUP BY item
