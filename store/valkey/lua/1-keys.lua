-- The numbered files of this folder are joined, in order, into one script; script.go
-- leaves out those that a batch does not need. Tables cost the server more than anything
-- but its commands, so values stay packed. Times are microseconds, which a double holds exactly.

local pack, unpack_from, call = struct.pack, struct.unpack, redis.call
local floor, max, sub, format = math.floor, math.max, string.sub, string.format

---@type number, number, number, string
local now, deadline, oldest_mark, replica = unpack_from("<dddc8", ARGV[1])
local keys, ops = KEYS, ARGV[2]

---Runs a command that comes before the probe can check it. Not every server's error names a command that is denied.
---@param command string
---@param ... string
---@return string[]
local function call_or_name(command, ...)
	local reply = redis.pcall(command, ...)
	if reply.err then
		error({ err = "ERR a script may not run " .. command .. " here: " .. reply.err })
	end
	return reply
end

-- How many milliseconds a key outlives its value.
-- A test gives the time, which may stand still, so its keys last longer.
local grace = 3600000
if now == 0 then
	local time = call_or_name("TIME")
	now = time[1] * 1e6 + time[2]
	grace = 2
end

local LEASE = 10e6
local CHANNEL = "mcplimit:1"

-- store.Never. A key that expires then or later gets no time to live.
local NEVER = 8e15

---The ops, by their numbers in script.go. Each takes the index of its first key, the place of
---its arguments, its mark or 0, and the index of its last key, which for a marked op holds the marks.
---@type (fun(key: integer, at: integer, mark: number, last_key: integer): string?)[]
local verbs = {}

---values has the content of each key that is a string, or "". Those that have an entry in expiries are written or
---deleted once, after the last op. No key is deleted sooner: while a Cluster moves its slot,
---it could not be made again.
---@type table<string, string>, table<string, number|false>
local values, expiries = {}, {}
for first = 0, #keys - 1, 4000 do -- Lua passes 8,000 arguments at most.
	local found = call_or_name("MGET", unpack(keys, first + 1, math.min(first + 4000, #keys)))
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
	log[n - 2], log[n - 1], log[n] = key, values[key], expiries[key] or false
	logged = n
	values[key], expiries[key] = value, expiry
end

---The keys in which this script call sets marks, each with the arguments of ZADD for those that are not written yet.
---@type table<string, string[]>
local marked = {}

---How many marks it has set or undone, and so how many marked ops have taken effect.
local effects = 0

---Records that an op has taken effect, and returns whether this is the first time.
---@param key string
---@param mark number
---@return boolean
local function set_mark(key, mark)
	local text = format("%d", mark)
	marked[key] = marked[key] or {}
	local added = call("ZADD", key, text, text)
	effects = effects + added
	return added == 1
end

---set_mark for an admission, which never comes twice. So its mark can wait for the end, and share a command.
---@param key string
---@param mark number
local function set_new_mark(key, mark)
	local list, text = marked[key] or {}, format("%d", mark)
	local n = #list
	marked[key], list[n + 1], list[n + 2] = list, text, text
	effects = effects + 1
end

---The results of milliseconds_until. Most keys of a batch have one of a few expiries.
---@type table<number, string>
local spelt = {}

---@param expiry number
---@return string
local function milliseconds_until(expiry)
	local text = spelt[expiry]
	if not text then
		text = format("%d", (expiry - now) / 1000 + grace)
		spelt[expiry] = text
	end
	return text
end
