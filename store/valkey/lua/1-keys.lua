-- The numbered files of this folder are joined, in order, into one script; script.go
-- leaves out those that a batch does not need. Tables cost the server more than anything
-- but its commands, so values stay packed. Times are microseconds, which a double holds exactly.

local pack, unpack_from, call = struct.pack, struct.unpack, redis.call
local floor, max, sub, format = math.floor, math.max, string.sub, string.format

---@type number, number, string
local now, deadline, replica = unpack_from("<ddc8", ARGV[1])
local keys, ops = KEYS, ARGV[2]

-- Tests give the time; keys then outlive it, since it may stand still.
local grace = 3600000
if now == 0 then
	local time = call("TIME")
	now, grace = time[1] * 1e6 + time[2], 2
end

local LEASE = 10e6
local CHANNEL = "mcplimit:1"

---By the numbers of script.go. Each takes the index of its first key and the place of its arguments.
---@type (fun(key: integer, at: integer): string?)[]
local verbs = {}

---What the keys that are strings hold, or "". Those with an expiry are written or deleted once, when every op has
---run. No key is deleted sooner, for while a Cluster moves its slot, it could not be made again.
---@type table<string, string>, table<string, number|false>
local values, expiries = {}, {}
for first = 0, #keys - 1, 4000 do -- Lua passes 8,000 arguments at most
	local found = call("MGET", unpack(keys, first + 1, math.min(first + 4000, #keys)))
	for i = 1, #found do
		values[keys[first + i]] = found[i] or ""
	end
end

---The key, value and expiry before each change, so that a call which is refused halfway takes nothing.
---@type any[], integer
local log, logged = { 0, 0, 0, 0, 0, 0, 0, 0, 0 }, 0

---@param key string
---@param value string
---@param expiry number
local function put(key, value, expiry)
	local n = logged + 3
	log[n - 2], log[n - 1], log[n], logged = key, values[key], expiries[key] or false, n
	values[key], expiries[key] = value, expiry
end

---Most expiries of a batch are the same few.
---@type table<number, string>
local spelt = {}

---@param expiry number
---@return string
local function milliseconds_until(expiry)
	local text = spelt[expiry] or format("%d", (expiry - now) / 1000 + grace)
	spelt[expiry] = text
	return text
end
