-- A tally is amounts, and when each comes back: the same as in the embedded store. Its value is
-- the total, the length of the entries, and the entries: pairs of an expiry and an amount, by
-- expiry. What follows them, its extra, is a repeat's two digests, or else the queues of waiters.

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
