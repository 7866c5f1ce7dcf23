-- A tally is amounts, and when each comes back: the same as in the embedded store. Its value is
-- the total, the length of the entries, and the entries: pairs of an expiry and an amount, by
-- expiry. What follows them, its extra, is a repeat's two digests, or else segments.

local HEADER, ENTRY = 12, 16

-- A segment is an owner, the end of its lease, and its content. Each replica that has waiters for
-- the counter has one, with their arrivals, costs and limits.
local SEGMENT = "<c8dI4c0"

-- A quota or a token bucket may have a state, as its first segment. Its content is four numbers, of which
-- the first is how long to keep it. It has no lease, so a release that knows no states passes over it.
local STATE, STATE_SIZE = "<c8dI4dddd", 52
local PERIOD_STATE, TENTATIVE_STATE, BUCKET_STATE = "(period)", "(likely)", "(bucket)"

-- store.MaxAmount and store.MaxUsed.
local MAX_AMOUNT, MAX_USED = 1e15, 4e15

-- How far the clock may go back before counts are brought back with it.
local CLOCK_SLACK = 60e6

-- The kinds of counter, as in counters.go. A balance is a PERIOD that never ends.
local RATE, SLOT, REPEAT, PERIOD, BUCKET, BREAKER = 0, 1, 2, 3, 4, 5

-- A reading is a state, what is used, the time until some of it comes back, a note, and what is granted. The note
-- is the wait of a refused call or the receipt of another. After a change it is the amount that was added.
local READING, PASSED, REFUSED, CHARGED = "<Bdddd", 0, 1, 2

---A way in which what is spent comes back, other than a rate's. The embedded store does the same sums.
---wait and change act on the counter that was read last.
---@class Arithmetic
---@field read fun(key: string, window: number, limit: number, at: integer): number, number, number, number, string
---@field wait fun(wanted: number, cost: number): number
---@field change fun(amount: number, receipt: number?, late: boolean?): number, number, number

---read returns what is used, the time until some of it comes back, the capacity, the grants and the queues. change
---spends an amount or gives a negative one back, and returns the first two of those and a receipt.
---@type table<integer, Arithmetic>
local arithmetic = {}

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
	local earlier = before > from and sub(value, from, before - 1) or ""
	local later = after < stop and sub(value, after, stop - 1) or ""
	local entry = pack("<dd", expiry, held + amount)
	save(key, total + amount, last > expiry and last or expiry, earlier, entry, later, extra)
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

---@param window number
---@return number
local function grain_of(window)
	return window > 100 and (window - window % 100) / 100 or 1
end
