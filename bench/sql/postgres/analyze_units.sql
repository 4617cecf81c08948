ANALYZE units
