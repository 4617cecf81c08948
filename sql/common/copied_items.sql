-- The items that a move is bringing here, or has yet to purge. The order keeps the plan on the index of moves.
SELECT number FROM hotrow_items WHERE peer IS NOT NULL AND placement IN ('incoming', 'moved') ORDER BY peer LIMIT $1
