-- The items that a move is bringing here, or that have yet to be purged. The order keeps the plan on the index of moves.
SELECT number FROM hotrow_items WHERE peer IS NOT NULL AND placement NOT IN ('active', 'frozen') ORDER BY peer LIMIT $1
