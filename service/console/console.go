// Package console is the admin port's web console.
//
// Every page is rendered here and works without script. The one script only keeps a page up to date. What the
// console shows of the fleet, and all that it changes, goes through the admin API, in this process. The rest comes
// from this replica's metrics and its memory of recent calls.
//
// The console shows callers and acts on them, so its routes must be guarded, against other sites too.
package console

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"
	"sync"
	"time"

	"mcplimit/policy"
	"mcplimit/service/metrics"
	"mcplimit/service/recent"
)

// Console serves the pages. Set its fields before the first request.
type Console struct {
	Metrics   *metrics.Metrics
	Policies  *policy.Set
	Refusals  *recent.Refusals
	Oversized *recent.Oversized
	// API holds the admin API's routes, without their guard.
	API http.Handler
	// Ready reports whether the replica takes new calls.
	Ready func() bool
	// StoreWarning says what the store could lose that a policy needs, or returns "".
	StoreWarning func() string
	// Store says where the counts are kept.
	Store   string
	Started time.Time

	secrets sealer
}

//go:embed pages assets
var files embed.FS

var pages = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(formats).ParseFS(files, "pages/*.html"))
})

// securityPolicy lets a page load its own script and style, and reach nothing but the admin port.
const securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Routes returns the handlers by pattern. Pages link to each other by relative paths, so they also work under the
// prefix of a proxy.
func (c *Console) Routes() map[string]http.Handler {
	routes := map[string]http.Handler{}
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /{$}":           c.showOverview,
		"POST /find":         c.find,
		"GET /caller":        c.showCaller,
		"GET /callers":       c.showTop,
		"GET /confirm":       c.confirm,
		"POST /confirm":      c.act,
		"GET /assets/{name}": http.FileServerFS(files).ServeHTTP,
	} {
		routes[pattern] = protected(handler)
	}
	return routes
}

func protected(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", securityPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		// With no-referrer a browser would send its forms with "Origin: null", which passes for another site.
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// frame is what every page has around its content.
type frame struct {
	Title  string
	Now    time.Time
	Uptime time.Duration
	// Live is set if the page keeps itself up to date, and Paused if it starts with that turned off.
	Live, Paused bool
	Health       verdict

	past    map[string]metrics.Past
	minutes int // of the past, that the process has seen
}

func (c *Console) frame(r *http.Request, title string) frame {
	f := frame{Title: title, Now: time.Now(), Uptime: time.Since(c.Started), Paused: r.URL.Query().Has("paused")}
	f.past, f.minutes = c.Metrics.History()
	f.Health = c.diagnose(&f)
	return f
}

func render[View any](w http.ResponseWriter, status int, page string, view *View) {
	var html bytes.Buffer
	if err := pages().ExecuteTemplate(&html, page+".html", view); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // This fails only if the client has gone.
}

// failure is the page for a request that cannot be answered.
type failure struct {
	frame
	Error  string
	Finder finder
}

func (c *Console) fail(w http.ResponseWriter, r *http.Request, err error) {
	view := failure{frame: c.frame(r, "That did not work"), Error: err.Error(), Finder: c.finderOf("")}
	render(w, http.StatusBadRequest, "failure", &view)
}

// seeOther redirects to a relative URL. http.Redirect would make it absolute, and so lose a proxy's prefix.
func seeOther(w http.ResponseWriter, target string) {
	w.Header().Set("Location", target)
	w.WriteHeader(http.StatusSeeOther)
}
