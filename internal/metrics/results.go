package metrics

// byName reaches a rule's counts by the names of its policy and itself.
type byName struct{ metrics *Metrics }

// WithLabelValues returns the counts of a rule.
func (b byName) WithLabelValues(policy, rule string) *Rule { return b.metrics.named(policy).Rule(rule) }

// Observe counts a result of this many bytes.
func (r *Rule) Observe(size float64) { r.Result(int(size)) }

// Inc counts a result that was shrunk.
func (r *Rule) Inc() { r.Shrunk.Add(1) }
