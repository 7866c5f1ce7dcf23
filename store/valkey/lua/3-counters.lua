local SLOT, REPEAT, PROMPT = 1, 2, 3 -- and 0 for a rate or a quota

-- A counter is its kind, shadow, window, limit, cost, what waits ahead or else its receipt, and
-- more: a slot's linger, a repeat's call, or a prompt's gap and calls. After its tally's key, the
-- odd kinds have a second: a slot that of its leases, and a prompt that of the tally of its calls.
local COUNTER = "<BBddddBc0"

-- A claim is its arguments, and how long to keep it, which may be infinite.
local CLAIM, CLAIM_SIZE = "<c16d", 24

-- A tally's queues are one segment for each replica that has waiters for it: the
-- replica, the end of its lease, and its waiters' arrivals, costs and limits.
local SEGMENT = "<c8dI4c0"

-- How far the clock may go back before counts are brought back with it.
local CLOCK_SLACK = 60e6

---Returns the cost of those who wait at other replicas, and came first.
---@param queues string
---@param arrival number 0 for a call that has not waited
---@param limit number
---@return number
local function ahead_elsewhere(queues, arrival, limit)
	local ahead, at = 0, 1
	while at <= #queues do
		local owner, lease, waiters
		owner, lease, waiters, at = unpack_from(SEGMENT, queues, at)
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
			return PASSED, used, first - now, expiry - expiry % grain_of(window)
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
