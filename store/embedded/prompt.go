package embedded

// A prompt is a tally in the rule's second scope. Its one entry counts the calls, and expires a gap after the last.

func (s *step) promptOf(c *cursor) place { return place{s.secondOf(c.scope, "/prompts"), c.Prompt.ID} }

// callsInPrompt returns the calls so far of the prompt that the call continues, or 0 if it begins one.
func (s *step) callsInPrompt(c *cursor) int64 {
	if c.Prompt.Calls == 0 {
		return 0
	}
	t, at := s.promptOf(c).findLocked(), s.steady(s.now)
	if t == nil {
		return 0
	}
	t.expire(at)
	t.clamp(at + int64(c.Prompt.Gap+clockSlack))
	if t.total >= c.Prompt.Calls {
		return 0
	}
	return t.total
}

// countInPrompt adds the call to its prompt, and reports whether that had begun before.
// A caller for whom there is no room to record one starts a new prompt with every call.
func (s *step) countInPrompt(c *cursor) bool {
	p := s.promptOf(c)
	t := p.findLocked()
	if t == nil && s.full(p.scope) {
		return false
	}
	before := s.callsInPrompt(c)
	t = s.write(p, t, c.Durable())
	t.clear()
	t.add(s.steady(s.now)+int64(c.Prompt.Gap)+1, before+1, 1) // A call exactly Gap later still belongs.
	return before > 0
}

// leavePrompt takes a call out of its prompt. It returns the change to the counter, which gives back an empty prompt.
func (s *step) leavePrompt(c *cursor) int64 {
	p := s.promptOf(c)
	t := p.findLocked()
	if t != nil {
		t.expire(s.steady(s.now))
	}
	givenBack := c.Charged // If the prompt has ended, the call that paid for it decides.
	if t != nil && t.total > 0 {
		s.write(p, t, c.Durable()).take(0, 1)
		givenBack = t.total == 0
	}
	if givenBack {
		return -c.Cost
	}
	return 0
}
