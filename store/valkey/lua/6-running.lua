-- What happens to counters after a call is admitted, and to their lines.

local SUCCEEDED, FAILED, BROKEN, DEFERRED, ABANDONED, NOT_RUN = 0, 1, 2, 3, 4, 5

---Lets the other replicas' waiters look again.
---@param key string
---@param lines string
local function nudge(key, lines)
	if lines == "" then
		return
	end
	local owner, _, _, after = unpack_from(SEGMENT, lines)
	if owner ~= replica or after <= #lines then
		call("PUBLISH", CHANNEL, "n" .. replica .. key)
	end
end

---Takes an amount back, unless it has already expired.
---@param key string
---@param receipt number
---@param amount number
---@param grain number
local function refund(key, receipt, amount, grain)
	local value = values[key]
	local total, from, stop, _, last, extra = open(value)
	for at = stop - ENTRY, from, -ENTRY do
		local expiry, held = unpack_from("<dd", value, at)
		if expiry - expiry % grain == receipt then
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
		key, at = key + 1 + kind % 2, after
	end
	return ticket, claims, claims_at
end

---Settle: ends a call. Sent again, it leaves out what would count twice.
verbs[3] = function(first_key, from)
	local outcome, result, answer, again, call_at = unpack_from("<BI4c0I4c0B", ops, from)
	local owner, claims, at = each_counter(first_key, call_at, function(index, ticket, kind, window, cost, receipt, more, charged)
		local key = keys[index]
		local _, _, _, _, _, extra = open(values[key])
		if kind == SLOT then
			local linger = call("ZREM", keys[index + 1], ticket) == 1 and outcome == ABANDONED and unpack_from("<d", more) or 0
			if linger > 0 then
				add(key, now + linger, 1, 1, open(values[key]))
			end
			nudge(key, extra)
		elseif again == 1 then
			return
		elseif kind == PROMPT and outcome == NOT_RUN and not leave_prompt(keys[index + 1], charged) then
			return
		elseif kind ~= REPEAT and (outcome == FAILED or outcome == BROKEN or outcome == NOT_RUN) then
			refund(key, receipt, cost, grain_of(window))
			nudge(key, extra)
		elseif kind == REPEAT and result ~= "" and (extra == "" or sub(extra, 1, #more) == more) then
			if extra ~= more .. result then
				save(key, 0, 0, "", "", "", more .. result)
			end
			add(key, now + window, 1, grain_of(window), open(values[key]))
		end
	end)
	if claims > 0 then
		save_records(claims, first_key, at, owner, outcome ~= FAILED and outcome ~= DEFERRED and outcome ~= NOT_RUN and 0 or nil, outcome == SUCCEEDED and answer or nil)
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

---Set a line: replaces this replica's segment, and drops those whose lease has ended.
verbs[6] = function(index, from)
	local key, own = keys[index], unpack_from("<I4c0", ops, from)
	local total, first, stop, _, last, lines = open(values[key])
	local others, shorter, at = "", false, 1
	while at <= #lines do
		local owner, lease, waiters, after = unpack_from(SEGMENT, lines, at)
		if owner == replica then
			shorter = #own < #waiters
		elseif lease > now then
			others = others .. sub(lines, at, after - 1)
		end
		at = after
	end
	if shorter then
		nudge(key, others)
	end
	local segment = own ~= "" and pack("<c8dI4", replica, now + LEASE, #own) .. own or ""
	save(key, total, last, sub(values[key], first, stop - 1), "", "", others .. segment)
end
