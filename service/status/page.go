// Package status renders the status page: one document, with no script and no other asset.
package status

import (
	"bytes"
	_ "embed"
	"html/template"
	"net/http"
	"slices"
	"sync"
	"time"

	"mcplimit/internal/printable"
	"mcplimit/policy"
	"mcplimit/service/metrics"
)

// Page is the status page. It shows callers, so it must be guarded.
type Page struct {
	Metrics  *metrics.Metrics
	Policies *policy.Set
	// Store says where the counts are kept.
	Store   string
	Started time.Time
}

//go:embed page.html
var source string

var document = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{"size": size, "number": number, "duration": duration, "visible": printable.Line, "clock": clock}).Parse(source))
})

// shownRefusals is how many of the latest refusals the page lists.
const shownRefusals = 30

// view is what the template shows.
type view struct {
	metrics.Health
	Now    time.Time
	Uptime time.Duration
	Store  string
	// Only names the one policy to show, with all its rules. Paused stops the page from reloading.
	Only   string
	Paused bool

	Minutes        int // that the charts cover
	Loaded, Inline int
	Total          metrics.Calls
	Policies       []policyView
	Sizes          []sizesView
	Refusals       []refusalView
}

// ServeHTTP implements http.Handler.
func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	now, query := time.Now(), r.URL.Query()
	v := view{Health: p.Metrics.Health(), Now: now, Uptime: now.Sub(p.Started), Store: p.Store, Only: query.Get("policy"), Paused: query.Has("paused")}
	v.addPolicies(p.Policies, p.Metrics)
	v.addRefusals(p.Metrics.Latest())
	var html bytes.Buffer
	if err := document().Execute(&html, &v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	header.Set("Cache-Control", "no-store")
	_, _ = html.WriteTo(w) // fails only if the client has gone
}

// StoreFailing reports whether the store has failed in the last minute.
func (v *view) StoreFailing() bool {
	return v.StoreFault != nil && v.Now.Sub(v.StoreFault.Time) < time.Minute
}

// refusalView is the latest of the refusals that have one rule, call and caller.
type refusalView struct {
	metrics.Refusal
	Earlier int
}

// addRefusals gives repeats one row, so that a caller in a loop does not fill the list.
func (v *view) addRefusals(latest []metrics.Refusal) {
	for _, r := range latest {
		i := slices.IndexFunc(v.Refusals, func(o refusalView) bool {
			return o.Policy == r.Policy && o.Rule == r.Rule && o.Shadow == r.Shadow && o.Method == r.Method && o.Tool == r.Tool &&
				slices.Equal(o.Caller, r.Caller) && (r.Caller != nil || o.Reason == r.Reason)
		})
		if i >= 0 {
			v.Refusals[i].Earlier++
		} else if len(v.Refusals) < shownRefusals && (v.Only == "" || r.Policy == v.Only) {
			v.Refusals = append(v.Refusals, refusalView{Refusal: r})
		}
	}
}
