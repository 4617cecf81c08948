-- The settings under which a crash can undo a commit: name, value, and the value needed.
SELECT name, current_setting(name), 'on'
FROM unnest(ARRAY['fsync', 'synchronous_commit']) name
WHERE current_setting(name) = 'off'
