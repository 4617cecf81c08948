-- Sells one unit. Returns 1 if it did, 0 if there is none, or the record of the buyer's earlier order.
-- KEYS: the item's stock, its hash of orders by buyer, and optionally the stream to the SQL writer.
-- ARGV: the buyer, the new order's record, and with a stream, the item.
local earlier = redis.call('HGET', KEYS[2], ARGV[1])
if earlier then
    return earlier
end
if tonumber(redis.call('GET', KEYS[1])) < 1 then
    return 0
end
redis.call('DECR', KEYS[1])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
if KEYS[3] then
    redis.call('XADD', KEYS[3], '*', 'order', ARGV[3] .. '\t' .. ARGV[1] .. '\t' .. ARGV[2])
end
return 1
