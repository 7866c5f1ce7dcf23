---Amounts, and when each comes back: the twin of the embedded store's tally.
---@class Tally: Held
---@field total number of the entries
---@field entries string pairs of an expiry and an amount, by expiry
---@field last number no entry expires later
---@field extra string a repeat's two digests, or else the lines of waiters
---@field keep number how long extra must last

local ENTRY = 16

---@param value string|false
---@return Tally
local function decode_tally(value)
	local total, last, entries, extra = 0, 0, "", ""
	if value then
		local size, at
		total, size, at = unpack_from("<dI4", value)
		local stop = at + size
		while at < stop do
			local expiry, amount = unpack_from("<dd", value, at)
			if expiry > now then
				break
			end
			total, at = total - amount, at + ENTRY
		end
		if at < stop then
			entries, last = sub(value, at, stop - 1), unpack_from("<d", value, stop - ENTRY)
		end
		if stop <= #value then
			extra = sub(value, stop)
		end
	end
	return { key = "", store = nil, total = total, entries = entries, last = last, extra = extra, keep = 0 }
end

---@param t Tally
---@return string, number
local function encode_tally(t)
	local expiry = t.total > 0 and t.last or 0
	if t.extra ~= "" then
		expiry = max(expiry, now + LEASE, t.keep)
	end
	return pack("<dI4", t.total, #t.entries) .. t.entries .. t.extra, expiry
end

---@param t Tally
local function clear(t)
	t.total, t.entries, t.last = 0, "", 0
	change(t, encode_tally)
end

---Spends an amount. Amounts that expire within one grain share an entry, which takes the later expiry.
---@param t Tally
---@param expiry number
---@param amount number
---@param grain number
---@return number receipt
local function add(t, expiry, amount, grain)
	local entries, receipt = t.entries, floor(expiry / grain)
	local before, after = #entries, #entries
	t.total = t.total + amount
	while before > 0 do
		local other, held = unpack_from("<dd", entries, before - ENTRY + 1)
		local step = floor(other / grain)
		if step < receipt then
			break
		end
		before = before - ENTRY
		if step == receipt then
			expiry, amount = max(expiry, other), amount + held
			break
		end
		after = before
	end
	if before == #entries then
		t.entries = entries .. pack("<dd", expiry, amount)
	else
		t.entries = sub(entries, 1, before) .. pack("<dd", expiry, amount) .. sub(entries, after + 1)
	end
	if expiry > t.last then
		t.last = expiry
	end
	change(t, encode_tally)
	return receipt
end

---Takes an amount back, unless it has already expired.
---@param t Tally
---@param receipt number
---@param amount number
---@param grain number
local function refund(t, receipt, amount, grain)
	for at = #t.entries - ENTRY + 1, 1, -ENTRY do
		local expiry, held = unpack_from("<dd", t.entries, at)
		if floor(expiry / grain) == receipt then
			local rest = held > amount and pack("<dd", expiry, held - amount) or ""
			t.total, t.entries = t.total - min(amount, held), sub(t.entries, 1, at - 1) .. rest .. sub(t.entries, at + ENTRY)
			change(t, encode_tally)
			return
		end
	end
end

---Brings forward what a clock that was ahead put beyond latest.
---@param t Tally
---@param latest number
local function clamp(t, latest)
	for at = 1, t.last > latest and #t.entries or 0, ENTRY do
		if unpack_from("<d", t.entries, at) > latest then
			local before, after = sub(t.entries, 1, at - 1), sub(t.entries, at + 8)
			t.entries, t.last = before .. pack("<d", latest) .. after, latest
			change(t, encode_tally)
		end
	end
end

---Returns the time until an amount has come back; 0 if it never will.
---@param t Tally
---@param amount number
---@return number
local function until_back(t, amount)
	for at = 1, amount > 0 and #t.entries or 0, ENTRY do
		local expiry, held = unpack_from("<dd", t.entries, at)
		amount = amount - held
		if amount <= 0 then
			return expiry - now
		end
	end
	return 0
end

local DAY = 86400e6
local MONTH, WEEK = -1, -7 * DAY

---Returns when what is spent at a time comes back. A window is a span or, below
---zero, the length of a period of the UTC calendar.
---@param window number
---@param at number
---@return number
local function expiry_of(window, at)
	if window >= 0 then
		return at + window
	elseif window ~= MONTH then
		local shift = window == WEEK and 3 * DAY or 0 -- 1970 began on a Thursday
		return at - (at + shift) % -window - window
	end
	-- In years that begin in March the leap day is last, and every five months have 153 days.
	local today = floor(at / DAY)
	local day = (today + 719468) % 146097 -- of a cycle of 400 years
	local year = floor((day - floor(day / 1460) + floor(day / 36524) - floor(day / 146096)) / 365)
	local function days_before(y)
		return 365 * y + floor(y / 4) - floor(y / 100) + floor(y / 400)
	end
	local month = floor((5 * (day - days_before(year)) + 2) / 153)
	local next_month = min(days_before(year) + floor((153 * (month + 1) + 2) / 5), days_before(year + 1))
	return (today + next_month - day) * DAY
end
