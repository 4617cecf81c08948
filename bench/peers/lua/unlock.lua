-- Releases the lock KEYS[1], unless it has lapsed and passed from the holder ARGV[1] to another.
if redis.call('GET', KEYS[1]) == ARGV[1] then
    return redis.call('DEL', KEYS[1])
end
return 0
