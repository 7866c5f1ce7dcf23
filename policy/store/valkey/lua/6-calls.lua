local SUCCEEDED, FAILED, BROKEN, DEFERRED, ABANDONED = 0, 1, 2, 3, 4

---Reads what every op on a call begins with.
---@param key integer
---@param at integer
---@return string ticket, Counter[], Claim[], integer at
local function decode_call(key, at)
	local ticket, counter_count, claim_count, counters, claims
	ticket, counter_count, claim_count, at = unpack_from("<c16I4I4", ops, at)
	counters, key, at = decode_counters(counter_count, key, at)
	claims, at = decode_claims(claim_count, key, at)
	return ticket, counters, claims, at
end

-- The bytes of stored answers that one reply may still take.
local answer_room = 2 ^ 20

---Checks all that a call needs, and takes all of it or nothing. The reply is
---empty for a replay that must ask again, because there is no room for its answer.
---@param key integer
---@param from integer
---@return string
local function admit(key, from)
	local ticket, counters, claims, at = decode_call(key, from)
	local dry, arrival = unpack_from("<Bd", ops, at)
	local take, replay = dry == 0, false
	for i = 1, #claims do
		local state = state_of(claims[i])
		take, replay = take and state <= DONE, replay or state == DONE
	end
	for i = 1, #counters do
		local c = counters[i]
		if not replay or c.kind ~= SLOT then
			read(c, arrival)
			take = take and (not c.refused or c.shadow)
		end
	end
	if take and replay and answer_room <= 0 then
		return ""
	end
	local readings = { take and "\1" or "\0" }
	for i = 1, #counters do
		local c = counters[i]
		local receipt = take and not c.refused and (not replay or c.kind ~= SLOT) and charge(c, ticket) or 0
		local reset = c.used > 0 and until_back(c.tally, 1) or 0
		readings[i + 1] = pack("<BBdddd", c.refused and 1 or 0, c.charged and 1 or 0, c.used, c.wait, reset, receipt)
	end
	for i = 1, #claims do
		local state = state_of(claims[i])
		local answer = take and state == DONE and redis.call("HGET", claims[i].record.key, "answer") or ""
		answer_room, readings[#readings + 1] = answer_room - #answer, pack("<BI4", state, #answer) .. answer
		if take and not replay then
			save(claims[i], ticket, now + claims[i].keep, now + LEASE)
		end
	end
	return table.concat(readings)
end

---Ends a call. Sent again, it leaves out what would count twice.
---@param key integer
---@param from integer
local function settle(key, from)
	local ticket, counters, claims, at = decode_call(key, from)
	local outcome, result, answer, again = unpack_from("<BI4c0I4c0B", ops, at)
	for _, c in ipairs(counters) do
		if again == 0 or c.kind == SLOT then
			settle_counter(c, ticket, outcome == FAILED or outcome == BROKEN, outcome == ABANDONED, result)
		end
	end
	for _, claim in ipairs(claims) do
		local freed = outcome == FAILED or outcome == DEFERRED
		save(claim, ticket, freed and 0 or now + claim.keep, 0, outcome == SUCCEEDED and answer or nil)
	end
end

---Extends a running call's leases, or takes them again if the server has lost them.
---@param key integer
---@param from integer
local function renew(key, from)
	local ticket, counters, claims = decode_call(key, from)
	for _, c in ipairs(counters) do
		if c.kind == SLOT then
			redis.call("ZREMRANGEBYSCORE", c.second, "-inf", string.format("%d", now))
			lease_slot(c, ticket)
		end
	end
	for _, claim in ipairs(claims) do
		save(claim, ticket, now + claim.keep, now + LEASE)
	end
end

---@param key integer
---@param from integer
local function reset(key, from)
	local _, counters = decode_call(key, from)
	for _, c in ipairs(counters) do
		clear(c.tally)
		if c.calls > 0 then
			clear(c.second)
		elseif c.kind ~= REPEAT then
			nudge(c.tally)
		end
	end
end
