---Probe: names a command that the user may not run. Finding that out halfway would leave a call half charged.
verbs[1] = function(key)
	local k = keys[key]
	for _, command in ipairs({
		{ "SET", k, "" }, { "DEL", k }, { "HGET", k, "" }, { "HSET", k, "", "" }, { "PERSIST", k },
		{ "ZADD", k, "0", "" }, { "ZREM", k, "" }, { "ZCOUNT", k, "0", "0" },
		{ "ZREMRANGEBYSCORE", k, "0", "0" }, { "PEXPIRE", k, "0" }, { "PUBLISH", CHANNEL, "" }, { "SUBSCRIBE", CHANNEL },
	}) do
		if not redis.acl_check_cmd(unpack(command)) then
			return command[1]
		end
	end
end
