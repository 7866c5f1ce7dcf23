-- Quotas and balances, as in ../../embedded/quota.go. The script has no calendar. A counter brings the start
-- of the present period, its end, the end of the next, the latest end that a running one can have, and whether
-- its anchor can move (1) or is tentative (2). The state is the end of the running period, its grants, and
-- what it has spent. Its owner says whether that end is tentative.
do
	-- The counter that was read last. ends is when its running period really ends.
	local key, limit, used, granted, ends, length, movable, queues = "", 0, 0, 0, 0, 0, false, ""
	local owner = PERIOD_STATE

	---@return number
	local function until_reset()
		return used > 0 and ends < NEVER and ends - now or 0
	end

	local function save_period()
		local state, keep = "", 0
		if granted > 0 or movable then
			keep = movable and ends + length / 4 * 5 or ends
			state = pack(STATE, owner, 0, 32, keep, ends, granted, used)
		end
		save_with_state(key, used, ends, keep, state, queues)
	end

	---Returns the period that holds now. The replica may have read its clock on the other side of a boundary.
	---@param at integer
	---@return number start, number finish, number latest, boolean movable, boolean tentative
	local function period_at(at)
		local start, finish, following, latest, can_move = unpack_from("<ddddB", ops, at)
		if now < start then
			start, finish = start - (finish - start), start
		elseif now >= finish then
			local each = following - finish
			start = now - (now - finish) % each
			finish = start + each
		end
		return start, finish, latest > finish and latest or finish, can_move > 0, can_move == 2
	end

	---@class Periods: Arithmetic
	local periods = {}
	arithmetic[PERIOD] = periods

	function periods.read(name, _, its_limit, at)
		local start, finish, latest, tentative, last, last_owner, last_end, last_granted, last_spent
		start, finish, latest, movable, tentative = period_at(at)
		used, last, queues, last_end, last_granted, last_spent, last_owner = open_with_state(name, PERIOD_STATE, TENTATIVE_STATE)
		key, limit, granted, ends, length = name, its_limit, 0, finish, finish - start
		local running = last_end and last_end > now
		if last_end and running then
			ends, granted = last_end, last_granted
		end
		if last > 0 then
			ends = last
		elseif last_end and not running and movable and not tentative and last_end > start then
			used = mul_div(last_spent, last_end - start, length - 1, length) -- the share of the overlap, rounded up
		end
		local was_tentative = running and last_owner == TENTATIVE_STATE
		owner = tentative and (was_tentative or not running and last <= 0) and TENTATIVE_STATE or PERIOD_STATE
		if was_tentative and not tentative then
			ends = finish
			save_period()
		end
		if ends > latest then
			ends = latest
			save_period()
		end
		return used, until_reset(), limit + granted, granted, queues
	end

	function periods.wait(wanted, cost)
		if ends >= NEVER or cost > limit then
			return 0
		end
		-- Each full allowance that the waiters ahead will spend adds a period.
		return ends - now + floor((wanted - max(limit + granted - used, 0) - 1) / limit) * length
	end

	function periods.change(amount, receipt)
		-- Nothing changes if the period that the receipt names is over.
		if not receipt or amount > 0 and receipt > now or amount < 0 and ends <= receipt then
			local before = used
			used = max(used + amount, 0)
			if used ~= before then
				save_period()
			end
		end
		return used, until_reset(), ends
	end

	---Adds to the grants of the counter that was read last.
	---@param amount number
	function periods.grant(amount)
		granted = granted + amount
		save_period()
	end
end
