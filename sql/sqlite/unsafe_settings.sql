-- hotrow sets these itself. This confirms that they took: name, value, and the value needed.
SELECT 'journal_mode', journal_mode, 'wal' FROM pragma_journal_mode WHERE journal_mode <> 'wal'
UNION ALL
SELECT 'synchronous', CAST(synchronous AS TEXT), '2' FROM pragma_synchronous WHERE synchronous < 2
