package console

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"mcplimit/policy"
	"mcplimit/service/metrics"
)

// lately is how long a fault still counts as present.
const lately = time.Minute

// verdict answers the question whether the replica is working.
type verdict struct {
	// Problems has the worst first.
	Problems []problem
	// Idle is set if no request has come yet.
	Idle bool
}

// problem is something that is wrong, and how to mend it.
type problem struct {
	// Alarm is set if calls fail, or the limits are not those that were meant.
	Alarm     bool
	What, Fix string
	// Cause is the error, if there is one.
	Cause string
}

// Level returns "alarm", "warning" or "good".
func (v verdict) Level() string {
	switch {
	case len(v.Problems) == 0:
		return "good"
	case v.Problems[0].Alarm:
		return "alarm"
	}
	return "warning"
}

func (c *Console) diagnose(f *frame) verdict {
	health := c.Metrics.Health()
	problems := slices.Concat(requestProblems(f.Now, &health), c.storeProblems(f.Now, &health))
	if health.Reload != nil && health.Reload.Error != "" {
		problems = append(problems, problem{
			Alarm: true, What: "A policy file is invalid, so its last valid version stays in force.",
			Fix: "Mend the file. It is read again within a second.", Cause: health.Reload.Error,
		})
	}
	if warning := c.StoreWarning(); warning != "" {
		problems = append(problems, problem{What: "Data is at risk:", Fix: warning + "."})
	}
	for _, name := range slices.Sorted(maps.Keys(f.past)) {
		problems = append(problems, c.policyProblems(name, f.past[name])...)
	}
	if isPresent(f.Now, health.CaptureFault) {
		problems = append(problems, problem{
			What: "Captures are being lost.", Fix: "Make room in --capture-dir, or capture fewer calls.",
			Cause: health.CaptureFault.Error,
		})
	}
	if !c.Ready() {
		problems = append(problems, problem{What: "This replica is starting or shutting down.", Fix: "Ask another."})
	}
	const most = 10
	return verdict{Problems: problems[:min(len(problems), most)], Idle: !health.Judged && health.Unjudged == nil}
}

func isPresent(now time.Time, e *metrics.Event) bool { return e != nil && now.Sub(e.Time) < lately }

// requestProblems reports requests that get status 500. The fault stands until there is a sign that it is mended:
// for a minute after the last such request if others pass, and for as long as no other has come.
func requestProblems(now time.Time, health *metrics.Health) []problem {
	fault := health.Unjudged
	if fault == nil || health.Judged && !isPresent(now, fault) {
		return nil
	}
	if health.Reload != nil && health.Reload.Error == "" && health.Reload.Time.After(fault.Time) {
		return nil // The next request shows whether the new policies have mended it.
	}
	what := "Every request gets status 500"
	if health.Judged {
		what = "Some requests get status 500"
	}
	return []problem{{
		Alarm: true, What: fmt.Sprintf("%s, the last %s ago.", what, about(now.Sub(fault.Time))), Cause: fault.Error,
		Fix: "Make Envoy's configuration and the policies agree: mcplimit check ENVOY_FILE POLICY_FILE " +
			"names the line, and mcplimit envoy writes the configuration again.",
	}}
}

var outageEffects = map[policy.Fallback]string{
	policy.Local:  "each replica counts alone",
	policy.Allow:  "calls pass uncounted",
	policy.Refuse: "counted calls are refused",
}

func (c *Console) storeProblems(now time.Time, health *metrics.Health) []problem {
	var cause string
	if health.StoreFault != nil {
		cause = health.StoreFault.Error
	}
	if !health.StoreUp {
		effect := "each policy's on_store_error applies"
		if loaded := c.Policies.Loaded(); len(loaded) == 1 {
			effect = outageEffects[loaded[0].OnStoreError]
		}
		return []problem{{
			Alarm: true, Cause: cause,
			What: "The store is unreachable, so " + effect + " and calls with an idempotency key are refused.",
			Fix:  "Bring back " + c.Store + ", or the network to it. This replica reconnects by itself.",
		}}
	}
	if isPresent(now, health.StoreFault) {
		return []problem{{
			Alarm: true, Cause: cause, What: "The store has failed in the last minute.",
			Fix: "See that " + c.Store + " has room, and that this process may use it.",
		}}
	}
	return nil
}

// roomFlags are the flags behind the built-in refusals that mean that this replica is full.
var roomFlags = map[string]string{"(max-held)": "--max-held", "(max-records)": "--max-records"}

// policyProblems looks at what one policy's rules have counted in this minute and the last.
func (c *Console) policyProblems(name string, past metrics.Past) (problems []problem) {
	var admitted uint64
	for _, rule := range slices.Sorted(maps.Keys(past.Rules)) {
		var calls metrics.Calls
		for _, minute := range past.Rules[rule].ByMinute[metrics.Minutes-2:] {
			calls.Admitted += minute.Admitted
			calls.Refused += minute.Refused
			calls.Fallbacks += minute.Fallbacks
			calls.Overflows += minute.Overflows
		}
		admitted += calls.Admitted
		problems = append(problems, ruleProblems(name, rule, calls)...)
	}
	if admitted == 0 || past.Latest == nil || name == metrics.Other {
		return problems
	}
	if _, err := c.Policies.Named(name); err != nil {
		problems = append(problems, problem{
			What: fmt.Sprintf("The policy %q had calls a moment ago, and is no longer loaded.", name),
			Fix:  "If Envoy still names it, its calls get status 500: give it that name again.",
		})
	}
	return problems
}

func ruleProblems(policy, rule string, calls metrics.Calls) (problems []problem) {
	if flag := roomFlags[rule]; flag != "" && calls.Refused > 0 {
		problems = append(problems, problem{
			What: fmt.Sprintf("Calls under the policy %q are refused for lack of room.", policy),
			Fix:  "Raise " + flag + ".",
		})
	}
	if calls.Overflows > 0 {
		problems = append(problems, problem{
			What: fmt.Sprintf("The rule %q has no room for more counters, so callers share one.", rule),
			Fix:  "Raise --max-keys, or count per something that callers cannot invent.",
		})
	}
	if calls.Fallbacks*2 > calls.Admitted+calls.Refused {
		problems = append(problems, problem{
			What: fmt.Sprintf("Most calls lack an identity that the rule %q counts per, so it counts addresses.", rule),
			Fix:  "See that tokens have the claim, and that Envoy sends it: mcplimit check ENVOY_FILE POLICY_FILE.",
		})
	}
	return problems
}
