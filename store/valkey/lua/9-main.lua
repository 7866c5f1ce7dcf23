-- The reply is the time, then each op's own. Past the deadline the replica has
-- gone on without us, as after a freeze, so nothing is done.
local replies = { pack("<d", now), "", "", "", "", "", "", "", "" }
if deadline == 0 or now <= deadline then
	local key, at, n = 1, 1, 1
	while at <= #ops do
		local verb, key_count, size, from = unpack_from("<BI4I4", ops, at)
		local reply = verbs[verb](key, from) or ""
		replies[n + 1] = pack("<I4", #reply)
		replies[n + 2], n, key, at = reply, n + 2, key + key_count, from + size
	end
	for name, expiry in pairs(expiries) do
		if expiry and expiry > now then
			call("SET", name, values[name], "PX", milliseconds_until(expiry))
		elseif expiry then
			call("DEL", name)
		end
	end
end
return table.concat(replies)
