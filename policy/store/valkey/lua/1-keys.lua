-- The numbered files of this folder are joined, in order, into one script.
-- Times are microseconds, which a double holds exactly.

local pack, unpack_from = struct.pack, struct.unpack
local floor, ceil, min, max, sub = math.floor, math.ceil, math.min, math.max, string.sub

---@type number, number, string
local now, deadline, replica = unpack_from("<ddc8", ARGV[1])
local ops = ARGV[2]

-- Tests give the time; keys then outlive it, since it may stand still.
local grace = 3600000
if now == 0 then
	local time = redis.call("TIME")
	now, grace = time[1] * 1e6 + time[2], 1
end

local LEASE = 10e6
local CHANNEL = "mcplimit:1"

---What the keys that are strings held when the script began.
---@type (string|false)[]
local found = {}
for first = 1, #KEYS, 4000 do -- Lua passes 8,000 arguments at most
	local values = redis.call("MGET", unpack(KEYS, first, min(first + 3999, #KEYS)))
	if first == 1 then
		found = values
	else
		for i = 1, #values do
			found[first + i - 1] = values[i]
		end
	end
end

---A key's value, decoded. It is written back once, when every op has run.
---@class Held
---@field key string
---@field store? fun(held: any): string, number the new value and its expiry; set once changed

---@type table<string, Held>, Held[]
local loaded, changed = {}, {}

---@generic T
---@param index integer into KEYS
---@param decode fun(value: string|false): T
---@return T
local function load(index, decode)
	local key = KEYS[index]
	local held = loaded[key]
	if not held then
		held = decode(found[index])
		held.key, loaded[key] = key, held
	end
	return held
end

---@param held Held
---@param store fun(held: any): string, number
local function change(held, store)
	if not held.store then
		held.store, changed[#changed + 1] = store, held
	end
end

---@param expiry number
---@return string
local function milliseconds_until(expiry)
	return string.format("%d", ceil((expiry - now) / 1000) + grace)
end

local function write_changes()
	for i = 1, #changed do
		local held = changed[i]
		local value, expiry = held.store(held)
		if expiry <= now then
			redis.call("DEL", held.key)
		else
			redis.call("SET", held.key, value, "PX", milliseconds_until(expiry))
		end
	end
end
