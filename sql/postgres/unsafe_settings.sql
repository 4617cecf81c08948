-- The settings under which a crash can undo a commit: name, value, and the value needed.
SELECT name, current_setting(name), 'on'
FROM unnest(ARRAY['fsync', 'synchronous_commit']) name
WHERE current_setting(name) = 'off'
   -- This would skip the standby that the server was told to wait for.
   OR current_setting(name) = 'local' AND current_setting('synchronous_standby_names') <> ''
