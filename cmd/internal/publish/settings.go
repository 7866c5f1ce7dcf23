package publish

import (
	"fmt"
	"slices"

	"mcplimit/internal/markdown"
	"mcplimit/policy"
	"mcplimit/policy/rule"
)

// addSettings adds what the policy's other sections mean for a caller.
func (w *writer) addSettings() {
	say := func(title, format string, args ...any) { w.section(title, fmt.Sprintf(format, args...)) }
	const left, list = "What you have left", "The tool list"
	report, catalog := w.policy.Report, w.policy.Catalog
	const which = "Where a rate or a quota counts a call, the one with the least left is reported, also in a refusal."
	var places []string
	for _, path := range slices.Concat(report.Meta, report.Data) {
		places = append(places, markdown.Code(path.String()))
	}
	if places != nil {
		say(left, which)
		say(left, "A tool's result has `limit`, `remaining` and `reset` in %s. `reset` is the seconds until your oldest call comes back.", markdown.List(places, "and"))
	}
	switch report.Headers {
	case policy.Draft06:
		w.section(left, which, "The reply has the headers `RateLimit-Policy`, `RateLimit-Limit`, `RateLimit-Remaining` and `RateLimit-Reset`.")
	case policy.Draft10:
		w.section(left, which, "The reply has the headers `RateLimit-Policy` and `RateLimit`.")
	}
	for _, h := range report.Extra {
		say(left, "The reply to a call that is counted has the header %s.", markdown.Code(h.Name+": "+h.Value))
	}
	if report.Tool != "" {
		say(left, "The tool %s shows what is left of each of your limits, and when it resets.", markdown.Code(report.Tool))
	}
	if catalog.AnonymousSeeAll {
		say(list, "Before you sign in, the list shows every tool.")
	}
	if catalog.MaxName > 0 {
		say(list, "A tool whose name has more than %d characters is not listed.", catalog.MaxName)
	}
	if catalog.MaxDescription > 0 {
		say(list, "A tool's description is cut to %d characters at most.", catalog.MaxDescription)
	}
	if catalog.TTL > 0 {
		say(list, "Your client may keep its list for %s, and must not share it.", rule.DurationWords(catalog.TTL))
	}
	if catalog.Every > 0 {
		say(list, "A change to the tools can take up to %s to show.", rule.DurationWords(catalog.Every))
	}
	if catalog.AtMost > catalog.Every {
		say(list, "If the server asks for that, it can take up to %s.", rule.DurationWords(catalog.AtMost))
	}
	if m := w.policy.Meter; m != nil {
		say("Recording", "Hourly totals of your calls, and of what they were charged, are kept for %s.", rule.DurationWords(m.Keep))
	}
	w.addCapture()
}

func (w *writer) addCapture() {
	c := w.policy.Capture
	switch {
	case c.Max == 0:
	case !w.options.Captures:
		w.Remarks = append(w.Remarks, "the page does not say that calls are recorded; to say so, add --captures")
	case c.When != nil:
		w.section("Recording", "Where recording is turned on for you, up to "+recorded(c))
	default:
		w.section("Recording", "Up to "+recorded(c))
	}
}

func recorded(c policy.Capture) string {
	return fmt.Sprintf("%s of each call's arguments and result are kept for %s.", rule.SizeWords(int64(c.Max)), rule.DurationWords(c.Keep))
}
