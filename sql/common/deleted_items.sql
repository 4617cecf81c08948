-- The order keeps the plan on the index of moves.
SELECT id FROM hotrow_items WHERE peer IS NOT NULL AND placement = 'deleted' ORDER BY peer LIMIT $1
