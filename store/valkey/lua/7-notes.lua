---What the fleet knows of a call's id, or of a task.
---@class Note
---@field holder string the ticket of the call that runs under it
---@field lease number 0 once that has ended
---@field guarded integer
---@field unanswered integer
---@field expiry number
---@field terms string

-- How long terms are kept after a result has passed, and after a call has ended without one.
local KEEP_ANSWERED, KEEP_UNANSWERED = 60e6, 3600e6

---@param key integer
---@return Note
local function read_note(key)
	local value = values[keys[key]]
	local n = { holder = replica .. replica, lease = 0, guarded = 0, unanswered = 0, expiry = 0, terms = "" }
	if value ~= "" then
		n.holder, n.lease, n.guarded, n.unanswered, n.expiry, n.terms = unpack_from("<c16dBBdI4c0", value)
		if n.lease > 0 and n.lease <= now then -- its replica died
			n.lease, n.unanswered, n.expiry = 0, 1, max(n.expiry, n.lease + KEEP_UNANSWERED)
		end
	end
	return n
end

---@param key integer
---@param n Note
local function save_note(key, n)
	local value = pack("<c16dBBdI4", n.holder, n.lease, n.guarded, n.unanswered, n.expiry, #n.terms) .. n.terms
	put(keys[key], value, n.lease > 0 and max(n.expiry, now + KEEP_UNANSWERED) or n.expiry)
end

---Enter, and also renew: the holder's own ticket does not find its id taken.
verbs[7] = function(key, at)
	local n, ticket, hold, guarded, terms = read_note(key), unpack_from("<c16BBI4c0", ops, at)
	local taken = n.lease > 0 and n.holder ~= ticket and n.guarded + guarded > 0
	local known = pack("<BB", taken and 1 or 0, n.unanswered) .. n.terms
	if hold == 1 and not taken then
		n.holder, n.lease, n.guarded, n.terms = ticket, now + LEASE, guarded, n.terms ~= "" and n.terms or terms
		save_note(key, n)
	end
	return known
end

---Leave.
verbs[8] = function(key, at)
	local n, ticket, unanswered, terms = read_note(key), unpack_from("<c16BI4c0", ops, at)
	if n.holder == ticket then
		n.lease = 0
	end
	if terms ~= "" then
		n.unanswered = max(n.unanswered, unanswered)
		n.terms, n.expiry = terms, max(n.expiry, now + (n.unanswered == 1 and KEEP_UNANSWERED or KEEP_ANSWERED))
	end
	if n.holder == ticket or terms ~= "" then
		save_note(key, n)
	end
end

---Remember.
verbs[9] = function(key, at)
	local n, terms, keep = read_note(key), unpack_from("<I4c0d", ops, at)
	n.terms, n.expiry = terms, max(n.expiry, now + keep)
	save_note(key, n)
end
