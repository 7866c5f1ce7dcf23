-- A counter is its kind, its number of keys, a flag, its span, its limit, an amount, a note, and the length of what
-- follows: its kind's own numbers, and then the gap and the calls of its prompt, if it has one. counters.go says what
-- the flag, the amount and the note are for each op. The second key of a slot holds its leases, and that of a rate,
-- a period or a bucket holds the tally of its prompt's calls.
local COUNTER, PROMPT_SIZE = "<BBBddddB", 16

-- A claim is its arguments, and how long to keep it, which may be infinite.
local CLAIM, CLAIM_SIZE = "<c16d", 24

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

---Returns the time until a rate has room for what is wanted.
---@param value string
---@param wanted number
---@param limit number
---@param window number
---@return number
local function wait_for(value, wanted, limit, window)
	local total, from, stop = open(value)
	local rounds = floor((wanted - 1) / limit) -- each full allowance that the waiters ahead will spend adds a span
	local lacking, spans = total + wanted - (rounds + 1) * limit, rounds * window
	for at = from, lacking > 0 and stop - 1 or 0, ENTRY do
		local expiry, amount = unpack_from("<dd", value, at)
		lacking = lacking - amount
		if lacking <= 0 then
			return expiry - now + spans
		end
	end
	return spans
end

---The present and the end of a new lease, as the commands on leases take them. They are spelt when first needed.
---@type string, string
local after_now, lease_end

---Takes or renews a slot's lease. Every lease is as long, so the key lasts as long
---as the last. A member that never counts keeps it from being deleted sooner.
---@param leases string
---@param ticket string
local function lease_slot(leases, ticket)
	lease_end = lease_end or format("%d", now + LEASE)
	call("ZADD", leases, lease_end, ticket, "-1", "")
	call("PEXPIRE", leases, milliseconds_until(now + LEASE))
end

---Returns whether a call continues a prompt. With count_in, the call is added to that prompt, or else
---begins a new one if it may.
---@param key string
---@param at integer the place of the gap
---@param count_in boolean
---@param may_begin boolean
---@return boolean
local function continues_prompt(key, at, count_in, may_begin)
	local gap, most = unpack_from("<dd", ops, at)
	local calls, _, _, _, last = open(values[key])
	if last > now + gap + CLOCK_SLACK then
		clamp(key, now + gap + CLOCK_SLACK)
	end
	calls = calls < most and calls or 0
	if count_in and (calls > 0 or may_begin) then
		local ends = now + gap + 1 -- A call exactly the gap later still belongs.
		put(key, pack("<dI4dd", calls + 1, ENTRY, ends, calls + 1), ends)
	end
	return calls > 0
end

---Charges a rate in the usual case, at half of what count would cost: it has room, nobody waits, and
---the clock has not gone back. In any other case it does nothing, and returns nothing.
---@param key string
---@param window number
---@param room number the most that the rate may hold before the call
---@param cost number
---@return string? reading
local function charge_rate(key, window, room, cost)
	local value, expiry = values[key], now + window
	local length, receipt = #value, expiry - expiry % ((window - window % 100) / 100)
	local total, first, amount, after = 0, expiry, 0, nil
	if length > 0 then
		local size
		if length >= HEADER + ENTRY then
			total, size, first, amount, after = unpack_from("<dI4dd", value)
		end
		if size ~= length - HEADER then
			return
		end
		while first <= now and after <= length do
			total = total - amount
			first, amount, after = unpack_from("<dd", value, after)
		end
		if first <= now then
			total, first, after = 0, expiry, nil
		end
	end
	local last = first
	if after and after <= length then
		last, amount = unpack_from("<dd", value, length - ENTRY + 1)
	end
	if total > room or last > expiry then
		return
	end
	total = total + cost
	if not after or first >= receipt then -- All is in one entry.
		value, first = pack("<dI4dd", total, ENTRY, expiry, total), expiry
	else
		local joins = last >= receipt
		local earlier = sub(value, after - ENTRY, joins and length - ENTRY or length)
		value = pack("<dI4", total, #earlier + ENTRY) .. earlier .. pack("<dd", expiry, joins and amount + cost or cost)
	end
	put(key, value, expiry)
	return pack(READING, CHARGED, total, first - now, receipt, 0)
end

---Reads a counter, as store.Counter describes it, and charges it if take is set
---and it does not refuse. A slot's lease is left to the caller.
---@param key string
---@param second string|false its second key
---@param take boolean
---@param arrival number
---@param kind integer
---@param window number
---@param limit number
---@param cost number
---@param ahead number
---@param at integer where its kind's own numbers begin
---@param after integer where the counter has ended
---@return boolean refused, string reading
local function count(key, second, take, arrival, kind, window, limit, cost, ahead, at, after)
	local sums, expiry = arithmetic[kind], now + window
	local used, reset, capacity, granted, extra, from, stop, first, last
	if sums then
		used, reset, capacity, granted, extra = sums.read(key, window, limit, at)
	else
		used, from, stop, first, last, extra = open(values[key])
		if kind == REPEAT and sub(extra, 1, after - at) ~= sub(ops, at, after - 1) then
			used, first, extra = 0, now, ""
		elseif kind == SLOT then
			after_now = after_now or format("(%d", now)
			used = used + call("ZCOUNT", second, after_now, "+inf")
		elseif last > expiry then
			used, from, stop, first, last, extra = clamp(key, expiry + CLOCK_SLACK)
		end
		reset, capacity, granted = first - now, limit, 0
	end
	local needed = cost > 0 and cost or 1
	local wanted = ahead + needed
	if extra ~= "" and kind ~= REPEAT then
		wanted = wanted + ahead_elsewhere(extra, arrival, limit)
	end
	local over = used + wanted > capacity
	if second and kind ~= SLOT and capacity > 0 and continues_prompt(second, after - PROMPT_SIZE, take, not over) then
		local receipt = sums and select(3, sums.change(0)) or expiry - expiry % grain_of(window)
		return false, pack(READING, PASSED, used, reset, receipt, granted)
	elseif over then
		local wait = needed > capacity and 0
			or kind == SLOT and reset
			or sums and sums.wait(wanted, needed)
			or wait_for(values[key], wanted, limit, window)
		return true, pack(READING, REFUSED, used, reset, wait, granted)
	elseif not take then
		return false, pack(READING, PASSED, used, reset, 0, granted)
	end
	local receipt = 0
	if sums then
		used, reset, receipt = sums.change(cost)
	elseif kind == SLOT then
		used = used + 1
	elseif kind == REPEAT then -- It is counted when its result is known.
		if extra == "" then
			save(key, 0, expiry, "", "", "", sub(ops, at, after - 1))
		end
	elseif cost > 0 then
		receipt, first = add(key, expiry, cost, grain_of(window), used, from, stop, first, last, extra)
		used, reset = used + cost, first - now
	end
	return false, pack(READING, CHARGED, used, reset, receipt, granted)
end
