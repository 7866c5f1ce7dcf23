-- A probe finds out whether the server can be used, and how well it keeps what it is told.

-- How long a primary is taken to have a replica after that has gone.
local REPLICA_MEMORY = 60e6

---Returns the first command that a call needs and this user may not run.
---Finding that out halfway would leave a call half charged.
---@param k string a key
---@return string
local function missing_command(k)
	for _, command in ipairs({
		{ "SET", k, "" }, { "DEL", k }, { "HGET", k, "" }, { "HSET", k, "", "" }, { "PERSIST", k },
		{ "ZADD", k, "0", "" }, { "ZREM", k, "" }, { "ZCOUNT", k, "0", "0" },
		{ "ZREMRANGEBYSCORE", k, "0", "0" }, { "PEXPIRE", k, "0" },
		{ "PUBLISH", CHANNEL, "" }, { "SUBSCRIBE", CHANNEL }, { "WAIT", "0", "0" },
	}) do
		local known, allowed = pcall(redis.acl_check_cmd, unpack(command)) -- It fails for a command that was renamed.
		if not known or not allowed then
			return command[1]
		end
	end
	return ""
end

---Returns how many replicas are online, and the lowest offset that one of them has confirmed.
---@param info string
---@return integer online, number replicated
local function read_replicas(info)
	local online, replicated = 0, nil
	for text in string.gmatch(info, "state=online,offset=(%d+)") do
		local offset = tonumber(text) or 0
		online = online + 1
		replicated = math.min(replicated or offset, offset)
	end
	return online, replicated or 0
end

---Returns the most replicas that this primary has had of late. The number is kept at the server, where a filter that
---starts in the middle of a failover finds it too. A replica that is promoted has the key, but a new history.
---@param key string
---@param history string
---@param online integer
---@return integer
local function remember_replicas(key, history, online)
	if values[key] ~= "" then
		local most, of_history = unpack_from("<I4I4c0", values[key])
		if of_history == history and most > online then
			return most
		end
	end
	if online > 0 then
		put(key, pack("<I4I4", online, #history) .. history, now + REPLICA_MEMORY)
	end
	return online
end

---Probe. The reply is a missing command or else "", and then the fields of primaryState in replication.go.
verbs[1] = function(index)
	local key = keys[index]
	local missing = missing_command(key)
	local info = redis.pcall("INFO", "replication", "persistence")
	if missing ~= "" or type(info) ~= "string" then
		return pack("<I4", #missing) .. missing
	end
	local history = string.match(info, "master_replid:(%x+)") or ""
	local written = tonumber(string.match(info, "master_repl_offset:(%d+)")) or 0
	local append_only = string.find(info, "aof_enabled:1", 1, true) and 1 or 0
	local online, replicated = read_replicas(info)
	local replicas = remember_replicas(key, history, online)
	return pack("<I4I4", 0, #history) .. history .. pack("<ddddB", replicas, online, written, replicated, append_only)
end
