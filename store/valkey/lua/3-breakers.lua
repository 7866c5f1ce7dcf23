-- Breakers, as in ../../embedded/breaker.go, which explains the fields. A counter has two keys:
-- the half that all callers share, and then the caller's own. It brings its pause and its caller's number.

---@class Half
---@field failures number
---@field open_until number
---@field caller number

local judge_breaker, settle_breaker
do
	local HALF, MEMORY, SEVERAL = "<dddd", 3600e6, -1
	local HEALTHY, FAILING, UNREACHABLE = 1, 2, 3 -- store.Health
	local TRIES_FOR_CALLER, TRIES_FOR_ALL = 1, 2 -- in a receipt
	local FOR_ALL, OPENED = 4, 8 -- added to the state of a reading

	---@param key string
	---@return Half
	local function read_half(key)
		if values[key] ~= "" then
			local keep, failures, open_until, caller = unpack_from(HALF, values[key])
			if keep > now then
				return { failures = failures, open_until = open_until, caller = caller }
			end
		end
		return { failures = 0, open_until = 0, caller = 0 }
	end

	---@param key string
	---@param half Half
	local function save_half(key, half)
		local before = read_half(key)
		if half.failures == 0 and before.failures > 0 then
			put(key, "", 0)
		elseif half.failures ~= before.failures or half.open_until ~= before.open_until then
			local keep = max(half.open_until, now) + MEMORY
			put(key, pack(HALF, keep, half.failures, half.open_until, half.caller), keep)
		end
	end

	---@param own Half
	---@param all Half
	---@return integer for_all, number failures, number wait
	local function describe(own, all)
		local wait = max(own.open_until, all.open_until, now) - now
		if all.open_until > now then
			return FOR_ALL, all.failures, wait
		end
		return 0, own.failures, wait
	end

	---Makes an admitted call the one that tries, if a pause is over.
	---@param key string
	---@param half Half
	---@param pause number
	---@return boolean
	local function try(key, half, pause)
		if half.open_until == 0 then
			return false
		end
		half.open_until = now + pause
		save_half(key, half)
		return true
	end

	---Does for a breaker what count does for the other kinds.
	---@param key string
	---@param own_key string
	---@param take boolean
	---@param limit number
	---@param at integer
	---@return boolean refused, string reading
	function judge_breaker(key, own_key, take, limit, at)
		local own, all = read_half(own_key), read_half(key)
		local for_all, failures, wait = describe(own, all)
		if wait > 0 or limit == 0 then
			return true, pack(READING, REFUSED + for_all, failures, wait, wait, 0)
		elseif not take then
			return false, pack(READING, PASSED, failures, 0, 0, 0)
		end
		local pause = unpack_from("<d", ops, at)
		local for_caller = try(own_key, own, pause) and TRIES_FOR_CALLER or 0
		local receipt = for_caller + (try(key, all, pause) and TRIES_FOR_ALL or 0)
		return false, pack(READING, CHARGED, failures, 0, receipt, 0)
	end

	---Takes in a call that did not fail.
	---@param half Half
	---@param health integer
	---@param tries boolean
	local function pass(half, health, tries)
		if health == HEALTHY and (tries or half.open_until == 0) then
			half.failures, half.open_until, half.caller = 0, 0, 0
		elseif tries and half.open_until ~= 0 then
			half.open_until = now
		end
	end

	---Takes in a failure. A closed half opens only at threshold, which is infinite if it may not open.
	---@param half Half
	---@param tries boolean
	---@param threshold number
	---@param pause number
	---@param retry_after number
	local function fail(half, tries, threshold, pause, retry_after)
		half.failures = half.failures + 1
		local open_until = now + (retry_after > 0 and retry_after or pause)
		if half.open_until == 0 then
			if half.failures >= threshold or retry_after > 0 and threshold < math.huge then
				half.open_until = open_until
			end
		elseif tries then
			half.open_until = open_until
		elseif retry_after > 0 then
			half.open_until = max(half.open_until, open_until)
		end
	end

	---@param key string
	---@param own_key string
	---@param limit number
	---@param receipt number
	---@param at integer
	---@param health integer
	---@param retry_after number
	---@return string reading
	function settle_breaker(key, own_key, limit, receipt, at, health, retry_after)
		local pause, caller = unpack_from("<dd", ops, at)
		local own, all = read_half(own_key), read_half(key)
		local own_was_closed, all_was_closed = own.open_until == 0, all.open_until == 0
		local tries_own, tries_all = receipt % 2 == TRIES_FOR_CALLER, receipt >= TRIES_FOR_ALL
		if health ~= FAILING and health ~= UNREACHABLE then
			pass(own, health, tries_own)
			pass(all, health, tries_all)
		else
			fail(own, tries_own, limit, pause, retry_after)
			if all_was_closed then
				local several = all.failures > 0 and all.caller ~= caller or health == UNREACHABLE
				all.caller = several and SEVERAL or caller
				fail(all, false, several and limit or math.huge, pause, retry_after)
			elseif tries_all and all.caller == caller and own.open_until ~= 0 and health ~= UNREACHABLE then
				all.open_until = now
			else
				all.caller = tries_all and caller or all.caller
				fail(all, tries_all, limit, pause, retry_after)
			end
		end
		save_half(own_key, own)
		save_half(key, all)
		local opened = own_was_closed and own.open_until ~= 0 or all_was_closed and all.open_until ~= 0
		local for_all, failures, wait = describe(own, all)
		return pack(READING, for_all + (opened and OPENED or 0), failures, wait, 0, 0)
	end
end
