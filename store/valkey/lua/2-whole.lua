-- What periods and buckets share: a tally with at most one entry and a state, and exact division.

---Opens a tally, and takes the state off its extra.
---@param key string
---@param name string the owner of the state that is wanted
---@param other string? a second such owner
---@return number total, number last, string queues, number? first, number second, number third, string? owner
local function open_with_state(key, name, other)
	local total, _, _, _, last, extra = open(values[key])
	if #extra >= STATE_SIZE then
		local owner, lease, _, _, first, second, third = unpack_from(STATE, extra)
		if lease == 0 then
			return total, last, sub(extra, STATE_SIZE + 1), (owner == name or owner == other) and first or nil, second, third, owner
		end
	end
	return total, last, extra, nil, 0, 0
end

---Writes a tally with one entry, or with none if nothing is used.
---@param key string
---@param used number
---@param expiry number
---@param keep number when the state no longer matters
---@param state string
---@param queues string
local function save_with_state(key, used, expiry, keep, state, queues)
	local value = used > 0 and pack("<dI4dd", used, ENTRY, expiry, used) or pack("<dI4", 0, 0)
	put(key, value .. state .. queues, max(used > 0 and expiry or 0, keep, queues ~= "" and now + LEASE or 0))
end

---Returns (a * b + add) / divisor and the remainder, exactly. The quotient stops at MAX_USED.
---All are whole numbers from 0 to 2^52.
---@param a number
---@param b number
---@param add_on number
---@param divisor number
---@return number quotient, number remainder
local function mul_div(a, b, add_on, divisor)
	local fmod, whole = math.fmod, a * b + add_on
	if whole < 2 ^ 53 then
		local remainder = fmod(whole, divisor)
		local quotient = (whole - remainder) / divisor
		return quotient < MAX_USED and quotient or MAX_USED, remainder
	end
	-- A double cannot hold the product, so a is doubled and added for each bit of b, as a quotient and a remainder.
	local remainder, a_remainder = fmod(add_on, divisor), fmod(a, divisor)
	local quotient, a_quotient = (add_on - remainder) / divisor, (a - a_remainder) / divisor
	while b > 0 and quotient < MAX_USED do
		if b % 2 == 1 then
			quotient, remainder = quotient + a_quotient, remainder + a_remainder
		end
		if remainder >= divisor then
			quotient, remainder = quotient + 1, remainder - divisor
		end
		b, a_quotient, a_remainder = floor(b / 2), a_quotient * 2, a_remainder * 2
		if a_remainder >= divisor then
			a_quotient, a_remainder = a_quotient + 1, a_remainder - divisor
		end
	end
	return quotient < MAX_USED and quotient or MAX_USED, remainder
end
