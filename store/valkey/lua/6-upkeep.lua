-- The ops that are seldom needed: renewals, resets, and the queues of waiters.

---Renew: extends a running call's leases, or takes them again if the server has lost them. Its counters are slots.
verbs[4] = function(key, from)
	local ticket, slots_held, claims, at = unpack_from(CALL, ops, from)
	for i = 1, slots_held do
		local leases = keys[key + claims + 2 * i - 1]
		call("ZREMRANGEBYSCORE", leases, "0", format("%d", now))
		lease_slot(leases, ticket)
	end
	if claims > 0 then
		save_records(claims, key, at, ticket, now + LEASE)
	end
end

---Reset: gives back what is spent, ends prompts and closes breakers.
verbs[5] = function(index, from)
	local _, counters, _, at = unpack_from(CALL, ops, from)
	for _ = 1, counters do
		local kind, width, _, window, limit, _, _, size, own = unpack_from(COUNTER, ops, at)
		local key = keys[index]
		if kind == BREAKER then
			put(key, "", 0)
		elseif arithmetic[kind] then
			correct(key, kind, window, limit, -math.huge, NEVER, own)
		else
			local extra = select(6, open(values[key]))
			save(key, 0, 0, "", "", "", extra)
			nudge(key, kind == REPEAT and "" or extra)
		end
		if width == 2 and kind ~= SLOT then
			put(keys[index + 1], "", 0)
		end
		index, at = index + width, own + size
	end
end

---Set a queue: replaces this replica's segment, and drops those whose lease has ended.
verbs[6] = function(index, from)
	local key, own = keys[index], unpack_from("<I4c0", ops, from)
	local total, first, stop, _, last, segments = open(values[key])
	local others, shorter, at = "", false, 1
	while at <= #segments do
		local owner, lease, content, after = unpack_from(SEGMENT, segments, at)
		if owner == replica then
			shorter = #own < #content
		elseif lease == 0 or lease > now then
			others = others .. sub(segments, at, after - 1)
		end
		if lease == 0 then -- It is the counter's state, which says how long the key must last.
			last = max(last, (unpack_from("<d", content)))
		end
		at = after
	end
	if shorter then
		nudge(key, others)
	end
	local segment = own ~= "" and pack("<c8dI4", replica, now + LEASE, #own) .. own or ""
	save(key, total, last, sub(values[key], first, stop - 1), "", "", others .. segment)
end
