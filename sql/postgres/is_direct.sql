-- A row if hotrow's start-up packet reached this backend. A pooler refuses or drops the setting.
SELECT 1 FROM pg_settings WHERE name = 'statement_timeout' AND source = 'client'
