-- A tally's lines are one segment for each replica that has waiters for it: the
-- replica, the end of its lease, and its waiters' arrivals, costs and limits.

local SEGMENT, SEGMENT_HEAD, WAITER = "<c8dI4c0", 20, 24

---Returns the cost of those who wait at other replicas, and came first.
---@param t Tally
---@param arrival number 0 for a call that has not waited
---@param limit number
---@return number
local function ahead_elsewhere(t, arrival, limit)
	local ahead, at = 0, 1
	while at <= #t.extra do
		local owner, lease, waiters
		owner, lease, waiters, at = unpack_from(SEGMENT, t.extra, at)
		for i = 1, owner ~= replica and lease > now and #waiters or 0, WAITER do
			local came, cost, most = unpack_from("<ddd", waiters, i)
			if arrival ~= 0 and (came > arrival or came == arrival and owner > replica) then
				break
			end
			ahead = ahead + (most >= limit and cost or 0)
		end
	end
	return ahead
end

---Lets the other replicas' waiters look again.
---@param t Tally
local function nudge(t)
	if t.extra == "" then
		return
	end
	local owner, _, size = unpack_from("<c8dI4", t.extra)
	if owner ~= replica or #t.extra > SEGMENT_HEAD + size then
		redis.call("PUBLISH", CHANNEL, "n" .. replica .. t.key)
	end
end

---Replaces this replica's segment, and drops those whose lease has ended.
---@param key integer
---@param at integer
local function set_line(key, at)
	local t, own = load(key, decode_tally), unpack_from("<I4c0", ops, at)
	local others, shorter, from = "", false, 1
	while from <= #t.extra do
		local owner, lease, waiters, after = unpack_from(SEGMENT, t.extra, from)
		if owner == replica then
			shorter = #own < #waiters
		elseif lease > now then
			others = others .. sub(t.extra, from, after - 1)
		end
		from = after
	end
	t.extra = others
	if shorter then
		nudge(t)
	end
	if own ~= "" then
		t.extra = others .. pack(SEGMENT, replica, now + LEASE, #own, own)
	end
	change(t, encode_tally)
end
