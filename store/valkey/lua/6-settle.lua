-- What happens to a call after it is admitted.

-- The values of store.Outcome that need to be told apart here, and undone from ops.go.
local SUCCEEDED, FAILED, DEFERRED, ABANDONED, NOT_RUN, UNDONE = 0, 1, 3, 4, 5, 255

-- A settlement begins with its outcome, the server's health, its Retry-After, the result's digest and the answer.
local SETTLE = "<BBdI4c0I4c0" .. CALL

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

---Records that an admission is taken back, and returns whether it ran and this is the first time.
---@param marks string
---@param mark number the admission's own
---@return boolean
local function undo_mark(marks, mark)
	local text = format("%d", mark)
	local added = call("ZCOUNT", marks, text, text) > 0 and call("ZADD", marks, text, text .. " undone") or 0
	effects = effects + added
	return added == 1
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
	return undo_mark(marks, mark)
end

---@param key string
---@param leases string
---@param ticket string
---@param linger number
local function free_slot(key, leases, ticket, linger)
	local held = call("ZREM", leases, ticket) == 1
	if held and linger > 0 then
		add(key, now + linger, 1, grain_of(linger), open(values[key]))
	end
	nudge(key, select(6, open(values[key])))
end

---Counts a call's result, unless the caller has made a different call since.
---@param key string
---@param window number
---@param this_call string
---@param result string
local function count_repeat(key, window, this_call, result)
	local last = select(6, open(values[key])) -- the digests of the call and the result that the tally counts
	if last ~= "" and sub(last, 1, #this_call) ~= this_call then
		return
	end
	if last ~= this_call .. result then
		save(key, 0, 0, "", "", "", this_call .. result)
	end
	add(key, now + window, 1, grain_of(window), open(values[key]))
end

---Settle: ends a call. It is given only the counters that have something to do. The reply has
---the place among those, and the reading, of each breaker and each counter whose amount has changed.
verbs[3] = function(first_key, from, mark, marks)
	local outcome, health, retry_after, result, answer, ticket, counters, claims, claims_at =
		unpack_from(SETTLE, ops, from)
	local first = first_settlement(keys[marks], mark, outcome)
	local never_ran = outcome == NOT_RUN or outcome == UNDONE
	local index, at, reply = first_key + claims, claims_at + claims * CLAIM_SIZE, ""
	for i = 0, counters - 1 do
		local kind, width, charged, window, limit, amount, receipt, size, own = unpack_from(COUNTER, ops, at)
		local key, second = keys[index], keys[index + 1]
		index, at = index + width, own + size
		if kind == SLOT then
			free_slot(key, second, ticket, outcome == ABANDONED and unpack_from("<d", ops, own) or 0)
		elseif kind == BREAKER and (first or mark == 0) then
			reply = reply .. pack("<I4", i) .. settle_breaker(key, second, limit, receipt, own, health, retry_after)
		elseif first and kind == REPEAT then
			count_repeat(key, window, sub(ops, own, at - 1), result)
		elseif first and (width == 1 or not never_ran or leave_prompt(second, charged == 1)) and amount ~= 0 then
			reply = reply .. pack("<I4", i) .. correct(key, kind, window, limit, amount, receipt, own)
		end
	end
	if claims > 0 and (never_ran or outcome == FAILED or outcome == DEFERRED) then
		save_records(claims, first_key, claims_at, ticket, nil)
	elseif claims > 0 then
		save_records(claims, first_key, claims_at, ticket, 0, outcome == SUCCEEDED and answer or nil)
	end
	return reply
end
