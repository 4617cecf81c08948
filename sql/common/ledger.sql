-- The entries of an item after version $2, through $3. Versions have no gaps, so the range is the page.
SELECT * FROM hotrow_ledger WHERE item = $1 AND version > $2 AND version <= $3 ORDER BY version
