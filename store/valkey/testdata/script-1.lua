#!lua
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
-- A tally is amounts, and when each comes back: the twin of the embedded store's. Its value is
-- the total, the length of the entries, and the entries: pairs of an expiry and an amount, by
-- expiry. What follows them, its extra, is a repeat's two digests, or else the lines of waiters.

local ENTRY = 16

---Finds the entries that have not expired.
---@param value string
---@return number total
---@return integer from where they begin
---@return integer stop where they have ended
---@return number first their first expiry, or now
---@return number last their last expiry, or 0
---@return string extra
local function open(value)
	if value == "" then
		return 0, 1, 1, now, 0, ""
	end
	local total, size, from = unpack_from("<dI4", value)
	local stop = from + size
	local extra = stop <= #value and sub(value, stop) or ""
	while from < stop do
		local expiry, amount, after = unpack_from("<dd", value, from)
		if expiry > now then
			return total, from, stop, expiry, after == stop and expiry or unpack_from("<d", value, stop - ENTRY), extra
		end
		total, from = total - amount, after
	end
	return total, from, stop, now, 0, extra
end

---Writes a tally whose entries are in three parts. It is kept until last at least.
---@param key string
---@param total number
---@param last number
---@param before string
---@param middle string
---@param after string
---@param extra string
local function save(key, total, last, before, middle, after, extra)
	local value = pack("<dI4", total, #before + #middle + #after) .. before .. middle .. after .. extra
	put(key, value, extra ~= "" and max(last, now + LEASE) or total > 0 and last or 0)
end

---Spends an amount. Amounts that expire within one grain share an entry, which takes the later expiry.
---@param key string
---@param expiry number
---@param amount number
---@param grain number
---@param total number this and the rest are what open returns
---@param from integer
---@param stop integer
---@param first number
---@param last number
---@param extra string
---@return number receipt
---@return number first
local function add(key, expiry, amount, grain, total, from, stop, first, last, extra)
	local value, receipt, before, after, held = values[key], expiry - expiry % grain, stop, stop, 0
	while before > from and last >= receipt do
		local other, its = unpack_from("<dd", value, before - ENTRY)
		if other < receipt then
			break
		end
		before = before - ENTRY
		if other < receipt + grain then
			expiry, held = other > expiry and other or expiry, its
			break
		end
		after = before
	end
	local earlier, later = before > from and sub(value, from, before - 1) or "", after < stop and sub(value, after, stop - 1) or ""
	save(key, total + amount, last > expiry and last or expiry, earlier, pack("<dd", expiry, held + amount), later, extra)
	return receipt, before > from and first or expiry
end

---Brings forward what a clock that was ahead put beyond latest, and opens the tally.
---@param key string
---@param latest number
---@return number total, integer from, integer stop, number first, number last, string extra
local function clamp(key, latest)
	local value = values[key]
	local total, from, stop, first, last, extra = open(value)
	if last <= latest then
		return total, from, stop, first, last, extra
	end
	local entries = ""
	for at = from, stop - 1, ENTRY do
		local expiry, amount = unpack_from("<dd", value, at)
		entries = entries .. pack("<dd", math.min(expiry, latest), amount)
	end
	save(key, total, latest, entries, "", "", extra)
	return open(values[key])
end

---Returns when what is spent at a time comes back. A window is a span or, below
---zero, the length of a period of the UTC calendar; a month is -1.
---@param window number
---@param at number
---@return number
local function expiry_of(window, at)
	local DAY = 86400e6
	if window >= 0 then
		return at + window
	elseif window ~= -1 then
		local shift = window == -7 * DAY and 3 * DAY or 0 -- 1970 began on a Thursday
		return at - (at + shift) % -window - window
	end
	-- In years that begin in March the leap day is last, and every five months have 153 days.
	local today = floor(at / DAY)
	local day = (today + 719468) % 146097 -- of a cycle of 400 years
	local year = floor((day - floor(day / 1460) + floor(day / 36524) - floor(day / 146096)) / 365)
	local function days_before(y)
		return 365 * y + floor(y / 4) - floor(y / 100) + floor(y / 400)
	end
	local began = days_before(year)
	local month = floor((5 * (day - began) + 2) / 153)
	local next_month = month == 11 and days_before(year + 1) or began + floor((153 * (month + 1) + 2) / 5)
	return (today + next_month - day) * DAY
end
local SLOT, REPEAT, PROMPT = 1, 2, 3 -- and 0 for a rate or a quota

-- A counter is its kind, shadow, window, limit, cost, what waits ahead or else its receipt, and
-- more: a slot's linger, a repeat's call, or a prompt's gap and calls. After its tally's key, the
-- odd kinds have a second: a slot that of its leases, and a prompt that of the tally of its calls.
local COUNTER = "<BBddddBc0"

-- A claim is its arguments, and how long to keep it, which may be infinite.
local CLAIM, CLAIM_SIZE = "<c16d", 24

-- A tally's lines are one segment for each replica that has waiters for it: the
-- replica, the end of its lease, and its waiters' arrivals, costs and limits.
local SEGMENT = "<c8dI4c0"

-- How far the clock may go back before counts are brought back with it.
local CLOCK_SLACK = 60e6

---Returns the cost of those who wait at other replicas, and came first.
---@param lines string
---@param arrival number 0 for a call that has not waited
---@param limit number
---@return number
local function ahead_elsewhere(lines, arrival, limit)
	local ahead, at = 0, 1
	while at <= #lines do
		local owner, lease, waiters
		owner, lease, waiters, at = unpack_from(SEGMENT, lines, at)
		for i = 1, owner ~= replica and lease > now and #waiters or 0, 3 * 8 do
			local came, cost, most = unpack_from("<ddd", waiters, i)
			if arrival ~= 0 and (came > arrival or came == arrival and owner > replica) then
				break
			end
			ahead = ahead + (most >= limit and cost or 0)
		end
	end
	return ahead
end

---Returns the time until a tally has room for what is wanted.
---@param value string
---@param wanted number
---@param limit number
---@param window number
---@return number
local function wait_for(value, wanted, limit, window)
	local total, from, stop = open(value)
	local rounds = floor((wanted - 1) / limit) -- each full allowance that the waiters ahead will spend adds a span
	local lacking, spans = total + wanted - (rounds + 1) * limit, rounds * max(window, 0)
	for at = from, lacking > 0 and stop - 1 or 0, ENTRY do
		local expiry, amount = unpack_from("<dd", value, at)
		lacking = lacking - amount
		if lacking <= 0 then
			return expiry - now + spans
		end
	end
	return spans
end

---@param window number
---@return number
local function grain_of(window)
	return window > 100 and (window - window % 100) / 100 or 1
end

---Takes or renews a slot's lease. Every lease is as long, so the key lasts as long
---as the last. A member that never counts keeps it from being deleted sooner.
---@param leases string
---@param ticket string
local function lease_slot(leases, ticket)
	call("ZADD", leases, format("%d", now + LEASE), ticket, "-1", "")
	call("PEXPIRE", leases, milliseconds_until(now + LEASE))
end

-- A reading is one of these, what is used, the time until some of it comes back, and a wait or a receipt.
local READING, PASSED, REFUSED, CHARGED = "<Bddd", 0, 1, 2

---Reads a counter, as store.Counter describes it, and charges it if take is set
---and it does not refuse. A slot's lease is left to the caller.
---@param key string
---@param second string? the key that follows
---@param take boolean
---@param arrival number
---@param kind integer
---@param window number
---@param limit number
---@param cost number
---@param ahead number
---@param more string
---@return integer state, number used, number reset, number wait_or_receipt
local function count(key, second, take, arrival, kind, window, limit, cost, ahead, more)
	local expiry = expiry_of(window, now)
	local total, from, stop, first, last, extra = open(values[key])
	if kind == REPEAT and sub(extra, 1, #more) ~= more then
		total, first, extra = 0, now, ""
	elseif kind ~= SLOT and last > expiry then
		total, from, stop, first, last, extra = clamp(key, expiry_of(window, now + CLOCK_SLACK))
	end
	local used, wanted = total, ahead + cost
	if kind == SLOT then
		used = used + call("ZCOUNT", second, format("(%d", now), "+inf")
	end
	if extra ~= "" and kind ~= REPEAT then
		wanted = wanted + ahead_elsewhere(extra, arrival, limit)
	end
	local over = used + wanted > limit
	if kind == PROMPT and second and limit > 0 and (over or take) then
		local gap, most = unpack_from("<dd", more)
		local calls = clamp(second, now + gap + CLOCK_SLACK)
		calls = calls < most and calls or 0
		if take and (calls > 0 or not over) then
			local ends = now + gap + 1 -- a call exactly the gap later still belongs
			save(second, calls + 1, ends, pack("<dd", ends, calls + 1), "", "", "")
		end
		if calls > 0 then
			return PASSED, used, first - now, 0
		end
	end
	if over then
		return REFUSED, used, first - now, cost > limit and 0 or kind == SLOT and first - now or wait_for(values[key], wanted, limit, window)
	elseif not take then
		return PASSED, used, first - now, 0
	elseif kind == SLOT then
		return CHARGED, used + 1, first - now, 0
	elseif kind == REPEAT then -- it is counted when its result is known
		if extra == "" then
			save(key, 0, expiry, "", "", "", more)
		end
		return CHARGED, used, first - now, 0
	end
	local receipt
	receipt, first = add(key, expiry, cost, grain_of(window), total, from, stop, first, last, extra)
	return CHARGED, used + cost, first - now, receipt
end
-- A record is what is kept of a change: whether it is done, its expiry, the end of its lease, the
-- ticket of the call that makes it, and its arguments. One that is not done, and whose lease has
-- ended, has an unknown outcome. It is a hash, so that its answer is read only when it is wanted.
local RECORD = "<Bddc16c16"

local FRESH, DONE, RUNNING, UNKNOWN, CONFLICT = 0, 1, 2, 3, 4

---@param key string
---@param at integer the place of the claim
---@return integer state
---@return string? owner unless it is fresh or done
local function state_of(key, at)
	local value = call("HGET", key, "state")
	if not value then
		return FRESH
	end
	local done, expiry, lease, owner, arguments = unpack_from(RECORD, value)
	if max(expiry, lease) <= now then
		return FRESH
	end
	local state = arguments ~= unpack_from(CLAIM, ops, at) and CONFLICT or done == 1 and DONE or lease > now and RUNNING or UNKNOWN
	return state, done == 0 and owner or nil
end

---Writes a call's records, but not one that is another call's or is done. A record
---that a failover has lost is so made again by the call that owned it.
---@param claims integer how many
---@param key integer the index of the first one's key
---@param from integer its place
---@param ticket string
---@param lease number? nil frees the keys
---@param answer? string
local function save_records(claims, key, from, ticket, lease, answer)
	for i = 0, claims - 1 do
		local name, at = keys[key + i], from + i * CLAIM_SIZE
		local state, owner = state_of(name, at)
		if state == FRESH or owner == ticket then
			local arguments, keep = unpack_from(CLAIM, ops, at)
			local expiry = lease and now + keep or 0
			call("HSET", name, "state", pack(RECORD, answer and 1 or 0, expiry, lease or 0, ticket, arguments), "answer", answer or "")
			expiries[name] = not lease and 0
			if expiry == math.huge then
				call("PERSIST", name)
			elseif lease then
				call("PEXPIRE", name, milliseconds_until(max(expiry, lease)))
			end
		end
	end
end

---@param claims integer
---@param key integer
---@param from integer
---@return integer[] states, boolean free, boolean replay
local function read_records(claims, key, from)
	local states, free, replay = {}, true, false
	for i = 1, claims do
		states[i] = state_of(keys[key + i - 1], from + (i - 1) * CLAIM_SIZE)
		free, replay = free and states[i] <= DONE, replay or states[i] == DONE
	end
	return states, free, replay
end

-- The bytes of stored answers that one reply may still take.
local answer_room = 2 ^ 20

---Returns the states of a call's claims, with their answers if it is admitted.
---@param states integer[]
---@param key integer
---@param admitted boolean
---@return string
local function tell_records(states, key, admitted)
	local told = ""
	for i, state in ipairs(states) do
		local answer = admitted and state == DONE and call("HGET", keys[key + i - 1], "answer") or ""
		answer_room, told = answer_room - #answer, told .. pack("<BI4", state, #answer) .. answer
	end
	return told
end
-- Every op on a call begins with its ticket and how many counters and claims it has.
-- The claims come next, among the keys too, and then the counters.
local CALL = "<c16I4I4"
local ADMIT = "<Bd" .. CALL -- before that, whether it is dry, and its arrival

---Room for one call's readings, and for the keys of the slots that it takes.
---@type string[], string[]
local readings, slots = { "", "", "", "", "", "", "", "" }, {}

---Fills readings from its second place on. It gives up at the first refusal of a call that is to be taken.
---@param counters integer how many
---@param key integer
---@param at integer
---@param ticket string
---@param take boolean
---@param replay boolean?
---@param arrival number
---@return boolean complete
local function count_all(counters, key, at, ticket, take, replay, arrival)
	local taken = 0
	for i = 1, counters do
		local kind, shadow, window, limit, cost, ahead, more, after = unpack_from(COUNTER, ops, at)
		local state, used, reset, note = PASSED, 0, 0, 0
		if not replay or kind ~= SLOT then
			state, used, reset, note = count(keys[key], keys[key + 1], take, arrival, kind, window, limit, cost, ahead, more)
		end
		if state == REFUSED and take and shadow == 0 then
			return false
		elseif state == CHARGED and kind == SLOT then
			taken, slots[taken + 1] = taken + 1, keys[key + 1]
		end
		readings[i + 1], key, at = pack(READING, state, used, reset, note), key + 1 + kind % 2, after
	end
	for i = 1, taken do
		lease_slot(slots[i], ticket)
	end
	return true
end

---Admit: checks all that a call needs, and takes all of it or nothing. The reply is
---empty for a replay that must ask again, because there is no room for its answer.
verbs[2] = function(key, from)
	local dry, arrival, ticket, counters, claims, at = unpack_from(ADMIT, ops, from)
	local take, states, free, replay = dry == 0, nil, nil, nil
	if claims > 0 then
		states, free, replay = read_records(claims, key, at)
		take = take and free
		if take and replay and answer_room <= 0 then
			return ""
		end
	end
	local size = claims * CLAIM_SIZE
	logged = 0
	if not count_all(counters, key + claims, at + size, ticket, take, replay, arrival) then
		for n = logged, 3, -3 do
			values[log[n - 2]], expiries[log[n - 2]] = log[n - 1], log[n]
		end
		take = false
		count_all(counters, key + claims, at + size, ticket, false, replay, arrival)
	end
	readings[1], readings[counters + 2] = take and "\1" or "\0", states and tell_records(states, key, take) or ""
	if states and take and not replay then
		save_records(claims, key, at, ticket, now + LEASE)
	end
	return table.concat(readings, "", 1, counters + 2)
end
-- What happens to counters after a call is admitted, and to their lines.

local SUCCEEDED, FAILED, BROKEN, DEFERRED, ABANDONED = 0, 1, 2, 3, 4

---Lets the other replicas' waiters look again.
---@param key string
---@param lines string
local function nudge(key, lines)
	if lines == "" then
		return
	end
	local owner, _, _, after = unpack_from(SEGMENT, lines)
	if owner ~= replica or after <= #lines then
		call("PUBLISH", CHANNEL, "n" .. replica .. key)
	end
end

---Takes an amount back, unless it has already expired.
---@param key string
---@param receipt number
---@param amount number
---@param grain number
local function refund(key, receipt, amount, grain)
	local value = values[key]
	local total, from, stop, _, last, extra = open(value)
	for at = stop - ENTRY, from, -ENTRY do
		local expiry, held = unpack_from("<dd", value, at)
		if expiry - expiry % grain == receipt then
			local rest = held > amount and pack("<dd", expiry, held - amount) or ""
			save(key, total - math.min(amount, held), last, sub(value, from, at - 1), rest, sub(value, at + ENTRY, stop - 1), extra)
			return
		end
	end
end

---Visits the counters of an op on a call, with the first of their keys.
---@param key integer
---@param from integer
---@param visit fun(key: integer, ticket: string, kind: integer, window: number, cost: number, receipt: number, more: string)
---@return string ticket, integer claims, integer at the place of the claims
local function each_counter(key, from, visit)
	local ticket, counters, claims, claims_at = unpack_from(CALL, ops, from)
	local at = claims_at + claims * CLAIM_SIZE
	key = key + claims
	for _ = 1, counters do
		local kind, _, window, _, cost, receipt, more, after = unpack_from(COUNTER, ops, at)
		visit(key, ticket, kind, window, cost, receipt, more)
		key, at = key + 1 + kind % 2, after
	end
	return ticket, claims, claims_at
end

---Settle: ends a call. Sent again, it leaves out what would count twice.
verbs[3] = function(first_key, from)
	local outcome, result, answer, again, call_at = unpack_from("<BI4c0I4c0B", ops, from)
	local owner, claims, at = each_counter(first_key, call_at, function(index, ticket, kind, window, cost, receipt, more)
		local key = keys[index]
		local _, _, _, _, _, extra = open(values[key])
		if kind == SLOT then
			local linger = call("ZREM", keys[index + 1], ticket) == 1 and outcome == ABANDONED and unpack_from("<d", more) or 0
			if linger > 0 then
				add(key, now + linger, 1, 1, open(values[key]))
			end
			nudge(key, extra)
		elseif again == 1 then
			return
		elseif kind ~= REPEAT and (outcome == FAILED or outcome == BROKEN) then
			refund(key, receipt, cost, grain_of(window))
			nudge(key, extra)
		elseif kind == REPEAT and result ~= "" and (extra == "" or sub(extra, 1, #more) == more) then
			if extra ~= more .. result then
				save(key, 0, 0, "", "", "", more .. result)
			end
			add(key, now + window, 1, grain_of(window), open(values[key]))
		end
	end)
	if claims > 0 then
		save_records(claims, first_key, at, owner, outcome ~= FAILED and outcome ~= DEFERRED and 0 or nil, outcome == SUCCEEDED and answer or nil)
	end
end

---Renew: extends a running call's leases, or takes them again if the server has lost them.
verbs[4] = function(key, from)
	local owner, claims, at = each_counter(key, from, function(index, ticket, kind)
		if kind == SLOT then
			call("ZREMRANGEBYSCORE", keys[index + 1], "0", format("%d", now))
			lease_slot(keys[index + 1], ticket)
		end
	end)
	if claims > 0 then
		save_records(claims, key, at, owner, now + LEASE)
	end
end

---Reset: gives back what is spent, and ends prompts.
verbs[5] = function(key, from)
	each_counter(key, from, function(index, _, kind)
		local _, _, _, _, _, extra = open(values[keys[index]])
		save(keys[index], 0, 0, "", "", "", extra)
		if kind == PROMPT then
			put(keys[index + 1], "", 0)
		end
		if kind ~= REPEAT then
			nudge(keys[index], extra)
		end
	end)
end

---Set a line: replaces this replica's segment, and drops those whose lease has ended.
verbs[6] = function(index, from)
	local key, own = keys[index], unpack_from("<I4c0", ops, from)
	local total, first, stop, _, last, lines = open(values[key])
	local others, shorter, at = "", false, 1
	while at <= #lines do
		local owner, lease, waiters, after = unpack_from(SEGMENT, lines, at)
		if owner == replica then
			shorter = #own < #waiters
		elseif lease > now then
			others = others .. sub(lines, at, after - 1)
		end
		at = after
	end
	if shorter then
		nudge(key, others)
	end
	local segment = own ~= "" and pack("<c8dI4", replica, now + LEASE, #own) .. own or ""
	save(key, total, last, sub(values[key], first, stop - 1), "", "", others .. segment)
end
-- The reply is the time, then each op's own. Past the deadline the replica has
-- gone on without us, as after a freeze, so nothing is done.
local replies = { pack("<d", now), "", "", "", "", "", "", "", "" }
if deadline == 0 or now <= deadline then
	local key, at, n = 1, 1, 1
	while at <= #ops do
		local verb, key_count, size, from = unpack_from("<BI4I4", ops, at)
		local reply = verbs[verb](key, from) or ""
		replies[n + 1] = pack("<I4", #reply)
		replies[n + 2], n, key, at = reply, n + 2, key + key_count, from + size
	end
	for name, expiry in pairs(expiries) do
		if expiry and expiry > now then
			call("SET", name, values[name], "PX", milliseconds_until(expiry))
		elseif expiry then
			call("DEL", name)
		end
	end
end
return table.concat(replies)
