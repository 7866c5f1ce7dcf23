---What the fleet knows of a call's id, or of a task.
---@class Note: Held
---@field holder string the ticket of the call that runs under it
---@field lease number 0 once that has ended
---@field guarded integer
---@field unanswered integer
---@field expiry number
---@field terms string

local NOTE = "<c16dBBdI4c0"

-- How long terms are kept after a result has passed, and after a call has ended without one.
local KEEP_ANSWERED, KEEP_UNANSWERED = 60e6, 3600e6

---@param value string|false
---@return Note
local function decode_note(value)
	local n = { key = "", holder = replica .. replica, lease = 0, guarded = 0, unanswered = 0, expiry = 0, terms = "" }
	if value then
		n.holder, n.lease, n.guarded, n.unanswered, n.expiry, n.terms = unpack_from(NOTE, value)
		if n.lease > 0 and n.lease <= now then -- its replica died
			n.lease, n.unanswered, n.expiry = 0, 1, max(n.expiry, n.lease + KEEP_UNANSWERED)
		end
	end
	return n
end

---@param n Note
---@return string, number
local function encode_note(n)
	local expiry = n.lease > 0 and max(n.expiry, now + KEEP_UNANSWERED) or n.expiry
	return pack(NOTE, n.holder, n.lease, n.guarded, n.unanswered, n.expiry, #n.terms, n.terms), expiry
end

---Also renews: the holder's own ticket does not find its id taken.
---@param key integer
---@param at integer
---@return string
local function enter(key, at)
	local n, ticket, hold, guarded, terms = load(key, decode_note), unpack_from("<c16BBI4c0", ops, at)
	local taken = n.lease > 0 and n.holder ~= ticket and n.guarded + guarded > 0
	local known = pack("<BB", taken and 1 or 0, n.unanswered) .. n.terms
	if hold == 1 and not taken then
		n.holder, n.lease, n.guarded, n.terms = ticket, now + LEASE, guarded, n.terms ~= "" and n.terms or terms
		change(n, encode_note)
	end
	return known
end

---@param n Note
---@param terms string
---@param keep number
local function keep_terms(n, terms, keep)
	n.terms, n.expiry = terms, max(n.expiry, now + keep)
	change(n, encode_note)
end

---@param key integer
---@param at integer
local function leave(key, at)
	local n, ticket, unanswered, terms = load(key, decode_note), unpack_from("<c16BI4c0", ops, at)
	if n.holder == ticket then
		n.lease = 0
		change(n, encode_note)
	end
	if terms ~= "" then
		n.unanswered = max(n.unanswered, unanswered)
		keep_terms(n, terms, n.unanswered == 1 and KEEP_UNANSWERED or KEEP_ANSWERED)
	end
end

---@param key integer
---@param at integer
local function remember(key, at)
	local terms, keep = unpack_from("<I4c0d", ops, at)
	keep_terms(load(key, decode_note), terms, keep)
end

---Passes a message on if another replica runs the call, and says whether it did.
---@param key integer
---@param at integer
---@return string?
local function tell_holder(key, at)
	local n = load(key, decode_note)
	if n.lease > 0 and sub(n.holder, 1, #replica) ~= replica then
		redis.call("PUBLISH", CHANNEL, "c" .. replica .. sub(n.holder, 1, #replica) .. unpack_from("<I4c0", ops, at))
		return "\1"
	end
end
