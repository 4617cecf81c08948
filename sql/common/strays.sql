-- Items that have lost their row. Every item has a row of details, which makes this cheap to tell.
SELECT item FROM hotrow_details d WHERE NOT EXISTS (SELECT 1 FROM hotrow_items i WHERE i.number = d.item) LIMIT 20
