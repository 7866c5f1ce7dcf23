-- A record is what is kept of a change: whether it is done, its expiry, the end of its lease, the
-- ticket of the call that makes it, and its arguments. One that is not done, and whose lease has
-- ended, has an unknown outcome. It is a hash, so that its answer is read only when it is wanted.
local RECORD = "<Bddc16c16"

local FRESH, DONE, RUNNING, UNKNOWN, CONFLICT = 0, 1, 2, 3, 4

---@param key string
---@param at integer the place of the claim
---@return integer state
---@return string? owner unless it is fresh or done
local function state_of(key, at)
	local value = call("HGET", key, "state")
	if not value then
		return FRESH
	end
	local done, expiry, lease, owner, arguments = unpack_from(RECORD, value)
	if max(expiry, lease) <= now then
		return FRESH
	end
	local state = done == 1 and DONE or lease > now and RUNNING or UNKNOWN
	if arguments ~= unpack_from(CLAIM, ops, at) then
		state = CONFLICT
	end
	return state, done == 0 and owner or nil
end

---Writes a call's records, but not one that is another call's or is done. A record
---that a failover has lost is so made again by the call that owned it.
---@param claims integer how many
---@param key integer the index of the first one's key
---@param from integer its place
---@param ticket string
---@param lease number? nil frees the keys
---@param answer? string
local function save_records(claims, key, from, ticket, lease, answer)
	for i = 0, claims - 1 do
		local name, at = keys[key + i], from + i * CLAIM_SIZE
		local state, owner = state_of(name, at)
		if state == FRESH or owner == ticket then
			local arguments, keep = unpack_from(CLAIM, ops, at)
			local expiry = lease and now + keep or 0
			local record = pack(RECORD, answer and 1 or 0, expiry, lease or 0, ticket, arguments)
			call("HSET", name, "state", record, "answer", answer or "")
			expiries[name] = not lease and 0
			if expiry == math.huge then
				call("PERSIST", name)
			elseif lease then
				call("PEXPIRE", name, milliseconds_until(max(expiry, lease)))
			end
		end
	end
end

---@param claims integer
---@param key integer
---@param from integer
---@return integer[] states, boolean free, boolean replay
local function read_records(claims, key, from)
	local states, free, replay = {}, true, false
	for i = 1, claims do
		states[i] = state_of(keys[key + i - 1], from + (i - 1) * CLAIM_SIZE)
		free, replay = free and states[i] <= DONE, replay or states[i] == DONE
	end
	return states, free, replay
end

-- The bytes of stored answers that one reply may still take.
local answer_room = 2 ^ 20

---Returns the states of a call's claims, with their answers if it is admitted.
---@param states integer[]
---@param key integer
---@param admitted boolean
---@return string
local function tell_records(states, key, admitted)
	local told = ""
	for i, state in ipairs(states) do
		local answer = admitted and state == DONE and call("HGET", keys[key + i - 1], "answer") or ""
		answer_room, told = answer_room - #answer, told .. pack("<BI4", state, #answer) .. answer
	end
	return told
end
