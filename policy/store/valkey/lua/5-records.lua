local FRESH, DONE, RUNNING, UNKNOWN, CONFLICT = 0, 1, 2, 3, 4

---What is kept of a change. One that is not done, and whose lease has ended, has an unknown outcome.
---@class Record: Held
---@field done boolean
---@field expiry number 0 if there is no record
---@field lease number
---@field owner string the ticket of the call that makes the change
---@field arguments string
---@field answer string

local RECORD = "<Bddc16c16"

---@param value string|false
---@return Record
local function decode_record(value)
	local r = { key = "", done = false, expiry = 0, lease = 0, owner = "", arguments = "", answer = "" }
	if value then
		local done, expiry, lease, owner, arguments, at = unpack_from(RECORD, value)
		if max(expiry, lease) > now then
			r.done, r.expiry, r.lease, r.owner, r.arguments, r.answer = done == 1, expiry, lease, owner, arguments, sub(value, at)
		end
	end
	return r
end

---@param r Record
---@return string?, number?
local function encode_record(r)
	if r.expiry > 0 then
		return pack(RECORD, r.done and 1 or 0, r.expiry, r.lease, r.owner, r.arguments) .. r.answer, max(r.expiry, r.lease)
	end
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
		claims[i] = { record = load(key + i - 1, decode_record), arguments = arguments, keep = keep }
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
	if r.expiry == 0 or r.owner == ticket and not r.done then
		r.done, r.answer = answer ~= nil, answer or ""
		r.expiry, r.lease, r.owner, r.arguments = expiry, lease, ticket, claim.arguments
		change(r, encode_record)
	end
end
