#!lua
-- Returns the events that have been due longest, and keeps the other replicas from them for a time.

local outbox, now, again, most = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

local events = redis.call("ZRANGE", outbox, "-inf", now, "BYSCORE", "LIMIT", "0", most)
for _, event in ipairs(events) do
	redis.call("ZADD", outbox, again, event)
end
return events
