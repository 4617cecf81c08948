-- Takes, renews or returns the lease on worker number $1, if instance $2 holds it until no later than $3.
UPDATE hotrow_instances
SET instance = $4, ids_until = $5, report = $6, seen_at = (SELECT now FROM hotrow_clock)
WHERE worker = $1 AND instance = $2 AND ids_until <= $3
