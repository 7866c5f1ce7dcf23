local FRESH, DONE, RUNNING, UNKNOWN, CONFLICT = 0, 1, 2, 3, 4

---What is kept of a change. One that is not done, and whose lease has ended, has an
---unknown outcome. It is a hash, so that its answer is read only when it is wanted.
---@class Record
---@field key string
---@field done boolean
---@field expiry number 0 if there is no record
---@field lease number
---@field owner string the ticket of the call that makes the change
---@field arguments string

local RECORD = "<Bddc16c16"

---@param key string
---@return Record
local function read_record(key)
	local value = redis.call("HGET", key, "state")
	if value then
		local done, expiry, lease, owner, arguments = unpack_from(RECORD, value)
		if max(expiry, lease) > now then
			return { key = key, done = done == 1, expiry = expiry, lease = lease, owner = owner, arguments = arguments }
		end
	end
	return { key = key, done = false, expiry = 0, lease = 0, owner = "", arguments = "" }
end

---@class Claim
---@field record Record
---@field arguments string
---@field keep number infinite for ever

---@param count integer
---@param key integer the index of their first key
---@param at integer
---@return Claim[], integer at
local function decode_claims(count, key, at)
	local claims = {}
	for i = 1, count do
		local arguments, keep
		arguments, keep, at = unpack_from("<c16d", ops, at)
		claims[i] = { record = read_record(KEYS[key + i - 1]), arguments = arguments, keep = keep }
	end
	return claims, at
end

---@param claim Claim
---@return integer
local function state_of(claim)
	local r = claim.record
	if r.expiry == 0 then
		return FRESH
	elseif r.arguments ~= claim.arguments then
		return CONFLICT
	end
	return r.done and DONE or r.lease > now and RUNNING or UNKNOWN
end

---Writes a claim's record, unless that is another call's or is done. A record
---that a failover has lost is so made again by the call that owned it.
---@param claim Claim
---@param ticket string
---@param expiry number 0 frees the key
---@param lease number
---@param answer? string
local function save(claim, ticket, expiry, lease, answer)
	local r = claim.record
	if r.expiry ~= 0 and (r.owner ~= ticket or r.done) then
		return
	end
	redis.call("DEL", r.key)
	if expiry > 0 then
		redis.call("HSET", r.key, "state", pack(RECORD, answer and 1 or 0, expiry, lease, ticket, claim.arguments), "answer", answer or "")
		if expiry < math.huge then
			redis.call("PEXPIRE", r.key, milliseconds_until(max(expiry, lease)))
		end
	end
end
