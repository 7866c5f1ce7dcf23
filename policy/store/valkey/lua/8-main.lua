---Names a command that the user may not run. Finding that out halfway would leave a call half charged.
---@param key integer
---@return string?
local function probe(key)
	local k = KEYS[key]
	for _, command in ipairs({
		{ "SET", k, "" }, { "DEL", k }, { "HGET", k, "" }, { "HSET", k, "", "" },
		{ "ZADD", k, "0", "" }, { "ZREM", k, "" }, { "ZCOUNT", k, "0", "0" },
		{ "ZREMRANGEBYSCORE", k, "0", "0" }, { "PEXPIRE", k, "0" }, { "PUBLISH", CHANNEL, "" }, { "SUBSCRIBE", CHANNEL },
	}) do
		if not redis.acl_check_cmd(unpack(command)) then
			return command[1]
		end
	end
end

---In the order of the verbs in script.go.
---@type (fun(key: integer, at: integer): string?)[]
local verbs = { probe, admit, settle, renew, reset, set_line, enter, leave, remember, tell_holder }

-- The reply is the time, then each op's own. Past the deadline the replica has
-- gone on without us, as after a freeze, so nothing is done.
local replies = { pack("<d", now) }
if deadline == 0 or now <= deadline then
	local key, at = 1, 1
	while at <= #ops do
		local verb, key_count, size
		verb, key_count, size, at = unpack_from("<BI4I4", ops, at)
		local reply = verbs[verb](key, at) or ""
		replies[#replies + 1] = pack("<I4", #reply) .. reply
		key, at = key + key_count, at + size
	end
	write_changes()
end
return table.concat(replies)
