-- What settlements, adjustments and resets share: changes to a counter whatever its limit.

---Lets the other replicas' waiters look again.
---@param key string
---@param segments string
local function nudge(key, segments)
	local at = 1
	while at <= #segments do
		local owner, lease, _, after = unpack_from(SEGMENT, segments, at)
		if owner ~= replica and lease > now then
			call("PUBLISH", CHANNEL, "n" .. replica .. key)
			return
		end
		at = after
	end
end

---Takes an amount back from the newest entry that is no later than its receipt, unless that has expired.
---@param key string
---@param receipt number
---@param amount number
---@param grain number
local function refund(key, receipt, amount, grain)
	local value = values[key]
	local total, from, stop, _, last, extra = open(value)
	for at = stop - ENTRY, from, -ENTRY do
		local expiry, held = unpack_from("<dd", value, at)
		if expiry - expiry % grain <= receipt then
			local rest = held > amount and pack("<dd", expiry, held - amount) or ""
			local earlier, later = sub(value, from, at - 1), sub(value, at + ENTRY, stop - 1)
			save(key, total - math.min(amount, held), last, earlier, rest, later, extra)
			return
		end
	end
end

---Adds an amount to a rate, a period or a bucket, or gives a negative one back. The receipt says when
---the amount comes back, so one that reaches the server after that changes nothing.
---@param key string
---@param kind integer
---@param window number
---@param limit number
---@param amount number
---@param receipt number
---@param at integer where the kind's own numbers begin
---@param late? boolean whether the amount is that of calls which a replica admitted alone
---@return string reading
local function correct(key, kind, window, limit, amount, receipt, at, late)
	local sums = arithmetic[kind]
	local before, used, reset, granted, extra, _
	if sums then
		before, _, _, granted, extra = sums.read(key, window, limit, at)
		used, reset = sums.change(math.min(amount, max(MAX_USED - before, 0)), receipt, late)
	else
		local grain, first = grain_of(window), nil
		local expiry = math.min(receipt + grain - 1, now + window) -- the latest that has the receipt
		before, granted = open(values[key]), 0
		if amount < 0 then
			refund(key, receipt, -amount, grain)
		elseif amount > 0 and expiry > now and before < MAX_USED then
			add(key, expiry, math.min(amount, MAX_USED - before), grain, open(values[key]))
		end
		used, _, _, first, _, extra = open(values[key])
		reset = first - now
	end
	if amount < 0 then
		nudge(key, extra)
	end
	return pack(READING, PASSED, used, reset, used - before, granted)
end
