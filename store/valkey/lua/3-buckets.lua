-- Token buckets, as in ../../embedded/bucket.go. A counter brings its size. The state is
-- the time of the last change, and how much of the next token had come back then.
do
	local LONGEST_REFILL = 3e15

	-- The counter that was read last. In each span, so many tokens come back.
	local key, size, tokens, span, used, refilled_at, part, queues = "", 0, 0, 0, 0, 0, 0, ""

	---Returns the time until so many tokens have come back.
	---@param count number
	---@return number
	local function until_back(count)
		if count <= 0 then
			return 0
		end
		local wait = mul_div(count - 1, span, span - part + tokens - 1, tokens) -- rounded up
		return (wait < LONGEST_REFILL and wait or LONGEST_REFILL) + refilled_at - now
	end

	local function save_bucket()
		local state = used > 0 and pack(STATE, BUCKET_STATE, 0, 32, 0, refilled_at, part, 0) or ""
		save_with_state(key, used, now + until_back(used), 0, state, queues)
	end

	local buckets = {}
	arithmetic[BUCKET] = buckets

	function buckets.read(name, window, limit, at)
		local _, changed_at, last_part
		used, _, queues, changed_at, last_part = open_with_state(name, BUCKET_STATE)
		key, size, refilled_at, part = name, limit > 0 and unpack_from("<d", ops, at) or 0, now, 0
		tokens, span = math.min(max(limit, 1), MAX_AMOUNT), max(window, 1)
		if used > 0 and (not changed_at or changed_at > now + CLOCK_SLACK) then
			save_bucket() -- The rate has only now become a bucket, or the clock was far ahead.
		elseif used > 0 then
			refilled_at = max(now, changed_at)
			local back, rest = mul_div(refilled_at - changed_at, tokens, last_part, span)
			used = max(used - back, 0)
			part = used > 0 and rest or 0
		end
		return used, until_back(used > 0 and 1 or 0), size, 0, queues
	end

	function buckets.wait(wanted)
		return until_back(wanted - size + used)
	end

	function buckets.change(amount, receipt, late)
		local grain = grain_of(span)
		if receipt and amount > 0 and receipt + grain <= now then
			amount = 0
		elseif late then -- Those calls were within the rate when they were made, so they leave no debt.
			amount = math.min(amount, max(size - used, 0))
		end
		if amount ~= 0 then
			used = max(used + amount, 0)
			save_bucket()
		end
		return used, until_back(used > 0 and 1 or 0), now + span - (now + span) % grain
	end
end
