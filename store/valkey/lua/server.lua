---@meta
-- What the server gives a script, for the type checker.

---@type string[]
KEYS = {}
---@type string[]
ARGV = {}

redis = {}

---@param ... string
---@return any
function redis.call(...) end

---@param ... string
---@return any
function redis.pcall(...) end

---@param ... string
---@return boolean
function redis.acl_check_cmd(...) end

struct = {}

---@param format string
---@param ... number|string
---@return string
function struct.pack(format, ...) end

---@param format string
---@param data string
---@param at? integer
---@return any ... the values, and then where the next begins
function struct.unpack(format, data, at) end
