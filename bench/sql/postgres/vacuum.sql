-- Does now what autovacuum would start in some later trial. The indexes are left as they are.
VACUUM (ANALYZE, INDEX_CLEANUP OFF, TRUNCATE OFF) {name}
