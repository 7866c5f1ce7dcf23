local SPEND, SLOT, REPEAT = 0, 1, 2

-- How far the clock may go back before counts are brought back with it.
local CLOCK_SLACK = 60e6

---One limit on a call, as store.Counter describes it.
---@class Counter
---@field kind integer
---@field shadow boolean
---@field window number
---@field limit number
---@field cost number
---@field ahead number when settling, the receipt
---@field pause number a slot's linger, or a prompt's gap
---@field calls number of a prompt
---@field call string of a repeat
---@field tally Tally
---@field second? any a slot's sorted set of leases, or a prompt's tally
---@field refused boolean
---@field charged boolean
---@field used number
---@field wait number

---Reads an op's counters.
---@param count integer
---@param key integer the index of their first key
---@param at integer
---@return Counter[], integer key, integer at
local function decode_counters(count, key, at)
	local counters = {}
	for i = 1, count do
		local kind, shadow, window, limit, cost, ahead, pause, calls, call
		kind, shadow, window, limit, cost, ahead, pause, calls, call, at = unpack_from("<BBddddddBc0", ops, at)
		local tally, second = load(key, decode_tally), nil
		if kind == SLOT or calls > 0 then
			key = key + 1
			second = kind == SLOT and KEYS[key] or load(key, decode_tally)
		end
		key = key + 1
		counters[i] = {
			kind = kind, shadow = shadow == 1, window = window, limit = limit, cost = cost, ahead = ahead, pause = pause,
			calls = calls, call = call, tally = tally, second = second, refused = false, charged = false, used = 0, wait = 0,
		}
	end
	return counters, key, at
end

---@param c Counter
---@return number
local function grain_of(c)
	return c.window > 100 and floor(c.window / 100) or 1
end

---@param c Counter
---@return boolean
local function in_prompt(c)
	if c.calls == 0 then
		return false
	end
	clamp(c.second, now + c.pause + CLOCK_SLACK)
	return c.second.total > 0 and c.second.total < c.calls
end

---@param c Counter
---@return boolean
local function same_call(c)
	return sub(c.tally.extra, 1, #c.call) == c.call
end

---@param c Counter
---@param arrival number
local function read(c, arrival)
	local t = c.tally
	local wanted = c.ahead + c.cost
	if c.kind == SLOT then
		c.used = t.total + redis.call("ZCOUNT", c.second, string.format("(%d", now), "+inf")
	elseif c.kind == SPEND or same_call(c) then
		if t.last > now + c.window then -- always, for a period
			clamp(t, expiry_of(c.window, now + CLOCK_SLACK))
		end
		c.used = t.total
	end
	if c.kind ~= REPEAT and t.extra ~= "" then
		wanted = wanted + ahead_elsewhere(t, arrival, c.limit)
	end
	c.refused = c.used + wanted > c.limit and (c.limit == 0 or not in_prompt(c))
	if not c.refused or c.cost > c.limit then
		return
	elseif c.kind == SLOT then
		c.wait = until_back(t, 1)
	else
		-- Each full allowance that the waiters ahead will spend adds a span.
		local rounds = floor((wanted - 1) / c.limit)
		c.wait = until_back(t, c.used + wanted - (rounds + 1) * c.limit) + rounds * max(c.window, 0)
	end
end

---Takes or renews a slot's lease. Every lease is as long, so the key lasts as long as the last.
---@param c Counter
---@param ticket string
local function lease_slot(c, ticket)
	redis.call("ZADD", c.second, string.format("%d", now + LEASE), ticket)
	redis.call("PEXPIRE", c.second, milliseconds_until(now + LEASE))
end

---@param c Counter
---@param ticket string
---@return number receipt
local function charge(c, ticket)
	local t = c.tally
	if c.calls > 0 then
		local before = in_prompt(c) and c.second.total or 0
		clear(c.second)
		add(c.second, now + c.pause + 1, before + 1, 1) -- a call exactly the gap later still belongs
		if before > 0 then
			return 0
		end
	end
	c.charged = true
	if c.kind == SPEND then
		c.used = c.used + c.cost
		return add(t, expiry_of(c.window, now), c.cost, grain_of(c))
	elseif c.kind == SLOT then
		c.used = c.used + 1
		lease_slot(c, ticket)
	elseif not same_call(c) then -- a repeat is counted when its result is known
		clear(t)
		t.extra, t.keep = c.call, now + c.window
	end
	return 0
end

---@param c Counter a counter that was charged
---@param ticket string
---@param failed boolean
---@param abandoned boolean
---@param result string "" leaves a repeat as it is
local function settle_counter(c, ticket, failed, abandoned, result)
	local t = c.tally
	if c.kind == SPEND and failed then
		refund(t, c.ahead, c.cost, grain_of(c))
		nudge(t)
	elseif c.kind == SLOT then
		if redis.call("ZREM", c.second, ticket) == 1 and abandoned and c.pause > 0 then
			add(t, now + c.pause, 1, 1)
		end
		nudge(t)
	elseif c.kind == REPEAT and result ~= "" and (t.extra == "" or same_call(c)) then
		if t.extra ~= c.call .. result then
			clear(t)
			t.extra = c.call .. result
		end
		add(t, now + c.window, 1, grain_of(c))
	end
end
