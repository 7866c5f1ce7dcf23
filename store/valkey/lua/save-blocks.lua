#!lua
-- Replaces the list of blocks, unless another replica has done so first, and tells the other replicas.

local version_key, list_key = KEYS[1], KEYS[2]
local replaces, version, list, channel, notice = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]

local stored = redis.call("MGET", version_key)[1] or "0"
if stored ~= replaces then
	return 0
end
redis.call("SET", list_key, list)
redis.call("SET", version_key, version)
redis.call("PUBLISH", channel, notice)
return 1
