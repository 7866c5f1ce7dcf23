-- An adjustment begins with whether it is a grant, its fingerprint or "", and how long to keep that.
-- With a fingerprint its first key is that of its ID. Each of its counters has one key.
local ADJUST = "<BI4c0dI4"

-- The reply begins with one of these, as in adjust.go. The counters' readings follow the first two.
local MADE, REPEATED, ID_REUSED, TOO_MUCH = "\0", "\1", "\2", "\3"

---Returns whether grants would take some counter's beyond the most that it may have.
---@param index integer
---@param at integer
---@param counters integer
---@return boolean
local function grants_too_much(index, at, counters)
	for i = 0, counters - 1 do
		local _, _, _, window, limit, amount, _, size, own = unpack_from(COUNTER, ops, at)
		if select(4, arithmetic[PERIOD].read(keys[index + i], window, limit, own)) + amount > MAX_AMOUNT then
			return true
		end
		at = own + size
	end
	return false
end

---Adjust: changes counters whatever their limits, once. It is always marked.
verbs[11] = function(index, from, mark, marks)
	local grant, fingerprint, keep, counters, at = unpack_from(ADJUST, ops, from)
	local id, known = keys[index], nil
	if fingerprint ~= "" then
		index = index + 1
		if values[id] ~= "" and unpack_from("<d", values[id]) > now then
			known = sub(values[id], 9)
		end
	end
	if known and known ~= fingerprint then
		return ID_REUSED
	elseif not known and grant == 1 and grants_too_much(index, at, counters) then
		return TOO_MUCH
	end
	local first = not known and set_mark(keys[marks], mark)
	local reply = { first and MADE or REPEATED }
	for i = 1, counters do
		local kind, _, late, window, limit, amount, receipt, size, own = unpack_from(COUNTER, ops, at)
		local key = keys[index + i - 1]
		if first and grant == 1 and receipt > now then
			local periods = arithmetic[PERIOD] --[[@as Periods]]
			nudge(key, (select(5, periods.read(key, window, limit, own))))
			periods.grant(amount)
		end
		reply[i + 1] = correct(key, kind, window, limit, first and grant == 0 and amount or 0, receipt, own, late == 1)
		at = own + size
	end
	if first and fingerprint ~= "" then
		put(id, pack("<d", now + keep) .. fingerprint, now + keep)
	end
	return table.concat(reply)
end
