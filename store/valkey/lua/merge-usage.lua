#!lua
-- Replaces the chunks of usage between two scores with one, if they are still those that were read.
-- Whoever has merged any of them meanwhile has merged the first, which is the oldest.

local key, first, last, count, merged = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]

if redis.call("ZCOUNT", key, first, first) == 0 or redis.call("ZCOUNT", key, first, last) ~= count then
	return 0
end
-- The new chunk waits at 0, which is in no range. So the key is never empty, and it keeps its expiry.
redis.call("ZADD", key, "0", merged)
redis.call("ZREMRANGEBYSCORE", key, first, last)
local time = redis.call("TIME")
redis.call("ZADD", key, string.format("%d", time[1] * 1e6 + time[2] - 8e15), merged)
return 1
