-- Every op on a call begins with its ticket and how many counters and claims it has.
-- The claims come next, among the keys too, and then the counters.
local CALL = "<c16I4I4"
local ADMIT = "<Bd" .. CALL -- An admission begins with its mode and its arrival.
local TAKE_ALL, TAKE_IF_REPLAY = 0, 2 -- In mode 1 nothing is taken.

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
		local kind, width, shadow, window, limit, cost, ahead, size, own = unpack_from(COUNTER, ops, at)
		local reading = nil
		at = own + size
		if kind == RATE and take and width == 1 and cost > 0 and window > 100 then
			reading = charge_rate(keys[key], window, limit - ahead - cost, cost)
		elseif replay and (kind == SLOT or kind == BREAKER) then
			reading = pack(READING, PASSED, 0, 0, 0, 0)
		end
		if not reading then
			local name, second, refused = keys[key], width == 2 and keys[key + 1], false
			if kind == BREAKER then
				refused, reading = judge_breaker(name, keys[key + 1], take, limit, own)
			else
				refused, reading = count(name, second, take, arrival, kind, window, limit, cost, ahead, own, at)
			end
			if refused and take and shadow == 0 then
				return false
			elseif kind == SLOT and take and not refused then
				taken = taken + 1
				slots[taken] = keys[key + 1]
			end
		end
		key = key + width
		readings[i + 1] = reading
	end
	for i = 1, taken do
		lease_slot(slots[i], ticket)
	end
	return true
end

---Admit: checks all that a call needs, and takes all of it or nothing. The reply is
---empty for a replay that must ask again, because there is no room for its answer.
verbs[2] = function(key, from, mark, marks)
	local mode, arrival, ticket, counters, claims, at = unpack_from(ADMIT, ops, from)
	local take, states, free, replay = mode == TAKE_ALL, nil, nil, nil
	if claims > 0 then
		states, free, replay = read_records(claims, key, at)
		take = free and (take or replay and mode == TAKE_IF_REPLAY)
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
	readings[1] = take and "\1" or "\0"
	readings[counters + 2] = states and tell_records(states, key, take) or ""
	if take and mark ~= 0 then
		set_new_mark(keys[marks], mark)
	end
	if states and take and not replay then
		save_records(claims, key, at, ticket, now + LEASE)
	end
	return table.concat(readings, "", 1, counters + 2)
end
