#!lua
-- Reserves room for a kept result, and returns 1 if there is any. The ledger is a sorted set of the
-- reservations by their expiry. Each is its owner (16 bytes), its id (16 bytes) and its size in digits.
-- The sums are a hash of the reserved bytes by owner, with those of all owners under "all".

local ledger, sums = KEYS[1], KEYS[2]
local now, expiry, owner, id = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local size, room = tonumber(ARGV[5]) or 0, tonumber(ARGV[6]) or 0

---@param field string
---@return number
local function reserved(field)
	return tonumber(redis.call("HGET", sums, field)) or 0
end

---@param field string
---@param bytes number
local function add(field, bytes)
	local sum = reserved(field) + bytes
	if sum > 0 then
		redis.call("HSET", sums, field, string.format("%d", sum))
	else
		redis.call("HDEL", sums, field)
	end
end

-- A few hundred at a time, so that counters never wait long for this script.
for _, entry in ipairs(redis.call("ZRANGE", ledger, "-inf", now, "BYSCORE", "LIMIT", "0", "256")) do
	local bytes = tonumber(string.sub(entry, 33)) or 0
	add(string.sub(entry, 1, 16), -bytes)
	add("all", -bytes)
	redis.call("ZREM", ledger, entry)
end

-- Where the server's memory is limited, kept results get a quarter of it, and only while half is free.
local info = redis.pcall("INFO", "memory")
if type(info) == "string" then
	local most = tonumber(string.match(info, "\nmaxmemory:(%d+)")) or 0
	local used = tonumber(string.match(info, "\nused_memory:(%d+)")) or 0
	if most > 0 then
		room = math.min(room, most / 4)
		if used + size > most / 2 then
			return 0
		end
	end
end

local own = reserved(owner)
if own + size > (room - (reserved("all") - own)) / 2 then
	return 0
end
redis.call("ZADD", ledger, expiry, owner .. id .. ARGV[5])
add(owner, size)
add("all", size)
return 1
