#!lua
-- Adds events to the outbox while it has room, and returns how many it took.

local outbox, now, most = KEYS[1], ARGV[1], tonumber(ARGV[2])

local room = math.max(most - redis.call("ZCOUNT", outbox, "-inf", "+inf"), 0)
local taken = math.min(#ARGV - 2, room)
for i = 1, taken do
	redis.call("ZADD", outbox, "NX", now, ARGV[i + 2])
end
return taken
