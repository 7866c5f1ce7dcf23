-- Usage is a log of entries, which only the replicas read. See usage.go.

---The keys of usage whose expiry this script call has set.
---@type table<string, boolean>
local usage_kept = {}

---Carry usage: runs another op, which is marked, and stores its entry if that op has taken effect.
verbs[20] = function(key, from, mark, marks)
	local verb, size, rider = unpack_from("<BI4", ops, from)
	local stop, before = rider + size, effects
	local reply = verbs[verb](key + 1, stop, mark, marks)
	if effects == before then
		return reply
	end
	local expiry, entry, at = unpack_from("<dI4c0", ops, rider)
	while at < stop do -- Each of these charges counts only if the admission has made it.
		local counter, charge, after = unpack_from("<I4I4c0", ops, at)
		if string.byte(readings[counter + 1]) == CHARGED then
			entry = entry .. charge
		end
		at = after
	end
	local name = keys[key]
	call("ZADD", name, format("%d", now), replica .. pack("<dB", mark, 1) .. entry) -- 1 is the format of a plain chunk.
	if not usage_kept[name] then
		usage_kept[name] = true
		call("PEXPIRE", name, milliseconds_until(expiry))
	end
	return reply
end

---Only mark: stands in for an op on a call that has no counter. Its reply says that the call is admitted.
verbs[21] = function(_, _, mark, marks)
	set_mark(keys[marks], mark)
	return "\1"
end

---Only undo: stands in for the op that takes such an admission back.
verbs[22] = function(_, _, mark, marks)
	undo_mark(keys[marks], mark)
end
