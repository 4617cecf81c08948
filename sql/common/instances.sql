SELECT worker, instance, ids_until, (SELECT now FROM hotrow_clock) - seen_at, report FROM hotrow_instances
