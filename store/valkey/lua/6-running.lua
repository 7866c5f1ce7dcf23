-- What happens to counters after a call is admitted, and to their queues.

-- The values of store.Outcome that need to be told apart here, and undone from ops.go.
local SUCCEEDED, FAILED, DEFERRED, ABANDONED, NOT_RUN, UNDONE = 0, 1, 3, 4, 5, 255

---Lets the other replicas' waiters look again.
---@param key string
---@param queues string
local function nudge(key, queues)
	if queues == "" then
		return
	end
	local owner, _, _, after = unpack_from(SEGMENT, queues)
	if owner ~= replica or after <= #queues then
		call("PUBLISH", CHANNEL, "n" .. replica .. key)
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
			save(key, total - math.min(amount, held), last, sub(value, from, at - 1), rest, sub(value, at + ENTRY, stop - 1), extra)
			return
		end
	end
end

---Takes a call out of its prompt, and returns whether the prompt is to be given back.
---@param key string
---@param charged boolean whether this call paid for the prompt, which decides once the prompt has ended
---@return boolean
local function leave_prompt(key, charged)
	local calls, _, _, _, ends = open(values[key])
	if calls == 0 then
		return charged
	end
	refund(key, ends, 1, 1)
	return calls == 1
end

---Visits the counters of an op on a call, with the first of their keys.
---@param key integer
---@param from integer
---@param visit fun(key: integer, ticket: string, kind: integer, window: number, cost: number, receipt: number, more: string, charged: boolean)
---@return string ticket, integer claims, integer at the place of the claims
local function each_counter(key, from, visit)
	local ticket, counters, claims, claims_at = unpack_from(CALL, ops, from)
	local at = claims_at + claims * CLAIM_SIZE
	key = key + claims
	for _ = 1, counters do
		local kind, charged, window, _, cost, receipt, more, after = unpack_from(COUNTER, ops, at)
		visit(key, ticket, kind, window, cost, receipt, more, charged == 1)
		key = key + 1 + kind % 2
		at = after
	end
	return ticket, claims, claims_at
end

---Returns whether a settlement is still to change the counts, and records that it has.
---@param marks string
---@param mark number
---@param outcome integer
---@return boolean
local function first_settlement(marks, mark, outcome)
	if mark == 0 then
		return false
	elseif outcome ~= UNDONE then
		return set_mark(marks, mark)
	end
	-- The mark is the admission's own, so it is there only if the admission ran.
	local text = format("%d", mark)
	return call("ZCOUNT", marks, text, text) > 0 and call("ZADD", marks, text, text .. " undone") == 1
end

---@param key string
---@param leases string
---@param ticket string
---@param linger number
local function free_slot(key, leases, ticket, linger)
	local held = call("ZREM", leases, ticket) == 1
	if held and linger > 0 then
		add(key, now + linger, 1, 1, open(values[key]))
	end
end

---Counts a call's result, unless the caller has made a different call since.
---@param key string
---@param window number
---@param last string the digests of the call and the result that the tally counts
---@param this_call string
---@param result string
local function count_repeat(key, window, last, this_call, result)
	if last ~= "" and sub(last, 1, #this_call) ~= this_call then
		return
	end
	if last ~= this_call .. result then
		save(key, 0, 0, "", "", "", this_call .. result)
	end
	add(key, now + window, 1, grain_of(window), open(values[key]))
end

---Settle: ends a call. It is given only the counters that have something to do, so a rate or a quota gives back.
verbs[3] = function(first_key, from, mark, marks)
	local outcome, result, answer, call_at = unpack_from("<BI4c0I4c0", ops, from)
	local first = first_settlement(keys[marks], mark, outcome)
	local never_ran = outcome == NOT_RUN or outcome == UNDONE
	local owner, claims, at = each_counter(first_key, call_at, function(index, ticket, kind, window, cost, receipt, more, charged)
		local key = keys[index]
		local _, _, _, _, _, extra = open(values[key])
		if kind == SLOT then
			free_slot(key, keys[index + 1], ticket, outcome == ABANDONED and unpack_from("<d", more) or 0)
			nudge(key, extra)
		elseif not first then
			return
		elseif kind == REPEAT then
			count_repeat(key, window, extra, more, result)
		elseif kind ~= PROMPT or not never_ran or leave_prompt(keys[index + 1], charged) then
			refund(key, receipt, cost, grain_of(window))
			nudge(key, extra)
		end
	end)
	if claims == 0 then
		return
	elseif never_ran or outcome == FAILED or outcome == DEFERRED then
		save_records(claims, first_key, at, owner, nil)
	else
		save_records(claims, first_key, at, owner, 0, outcome == SUCCEEDED and answer or nil)
	end
end

---Charge: adds amounts that were admitted without this server, whatever the limits. A negative one is a refund.
verbs[11] = function(first_key, at, mark, marks)
	if not set_mark(keys[marks], mark) then
		return
	end
	for index = first_key, marks - 1 do
		local key = keys[index]
		local receipt, grain, amount, after = unpack_from("<ddd", ops, at)
		local expiry = receipt + grain - 1 -- This is the latest that has the receipt, so nothing comes back early.
		if amount < 0 then
			refund(key, receipt, -amount, grain)
		elseif expiry > now then
			add(key, expiry, amount, grain, open(values[key]))
		end
		at = after
	end
end

---Renew: extends a running call's leases, or takes them again if the server has lost them.
verbs[4] = function(key, from)
	local owner, claims, at = each_counter(key, from, function(index, ticket, kind)
		if kind == SLOT then
			call("ZREMRANGEBYSCORE", keys[index + 1], "0", format("%d", now))
			lease_slot(keys[index + 1], ticket)
		end
	end)
	if claims > 0 then
		save_records(claims, key, at, owner, now + LEASE)
	end
end

---Reset: gives back what is spent, and ends prompts.
verbs[5] = function(key, from)
	each_counter(key, from, function(index, _, kind)
		local _, _, _, _, _, extra = open(values[keys[index]])
		save(keys[index], 0, 0, "", "", "", extra)
		if kind == PROMPT then
			put(keys[index + 1], "", 0)
		end
		if kind ~= REPEAT then
			nudge(keys[index], extra)
		end
	end)
end

---Set a queue: replaces this replica's segment, and drops those whose lease has ended.
verbs[6] = function(index, from)
	local key, own = keys[index], unpack_from("<I4c0", ops, from)
	local total, first, stop, _, last, queues = open(values[key])
	local others, shorter, at = "", false, 1
	while at <= #queues do
		local owner, lease, waiters, after = unpack_from(SEGMENT, queues, at)
		if owner == replica then
			shorter = #own < #waiters
		elseif lease > now then
			others = others .. sub(queues, at, after - 1)
		end
		at = after
	end
	if shorter then
		nudge(key, others)
	end
	local segment = own ~= "" and pack("<c8dI4", replica, now + LEASE, #own) .. own or ""
	save(key, total, last, sub(values[key], first, stop - 1), "", "", others .. segment)
end
