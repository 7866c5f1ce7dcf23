-- The reply is the time, and then each op's own reply with its length before it. After the
-- deadline, as when the server wakes from a freeze, the replica has gone on, so no op is run.

-- How long marks are kept after their replica's last op. An outage may last this long.
local KEEP_MARKS = "86400000"

local replies = { pack("<d", now), "", "", "", "", "", "", "", "" }
if deadline == 0 or now <= deadline then
	local key, at, n = 1, 1, 1
	while at <= #ops do
		local verb, mark, key_count, size, from = unpack_from("<BdI4I4", ops, at)
		local reply = verbs[verb](key, from, mark, key + key_count - 1) or ""
		replies[n + 1] = pack("<I4", #reply)
		replies[n + 2] = reply
		n = n + 2
		key = key + key_count
		at = from + size
	end
	for name, expiry in pairs(expiries) do
		if expiry and expiry >= NEVER then
			call("SET", name, values[name])
		elseif expiry and expiry > now then
			call("SET", name, values[name], "PX", spelt[expiry] or milliseconds_until(expiry))
		elseif expiry then
			call("DEL", name)
		end
	end
	for name, new_marks in pairs(marked) do
		if #new_marks > 0 then
			call("ZADD", name, unpack(new_marks))
		end
		if now % 8 < 1 then -- One script call in eight is enough to keep the set small.
			call("ZREMRANGEBYSCORE", name, "0", format("(%d", oldest_mark))
		end
		call("PEXPIRE", name, KEEP_MARKS)
	end
end
return table.concat(replies)
