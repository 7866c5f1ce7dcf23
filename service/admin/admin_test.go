package admin

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestGuardedRoutesNeedATokenExceptFromLoopback(t *testing.T) {
	basic := func(pair string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(pair))
	}
	const here, sidecar = "127.0.0.1:1", "127.0.0.6:1"
	for _, c := range []struct {
		token, peer, host, header string
		want                      int
	}{
		{"", here, "", "", 200}, {"t", "[::1]:1", "[::1]:9003", "", 200}, {"", here, "LocalHost:9003", "", 200}, {"", here, ":9003", "", 200},
		{"t", sidecar, "", "Authorization: Bearer t", 200}, {"t", sidecar, "", basic("anyone:t"), 200}, {"t:u", sidecar, "", basic(":t:u"), 200},
		{"t", sidecar, "", "", 401}, {"t", sidecar, "", "Authorization: Bearer u", 401}, {"t", sidecar, "", basic("t:"), 401}, {"t", sidecar, "", "Authorization: t", 401},
		{"t", sidecar, "", "Authorization: bearer t", 200}, {"", sidecar, "", "Authorization: Bearer ", 401}, {"", sidecar, "", basic(":"), 401},
		{"", here, "rebound.test:9003", "", 401}, {"", here, "localhost.rebound.test", "", 401}, {"", here, "127.0.0.1.rebound.test", "", 401},
		{"t", here, "admin.test", "Authorization: Bearer t", 200},
		{"", here, "", "X-Forwarded-For: 192.0.2.1", 401}, {"", here, "", "Forwarded: for=192.0.2.1", 401},
	} {
		for _, route := range []string{"POST /sync", "GET /", "GET /further"} {
			got, reached := ask(t, c.token, route, c.peer, c.host, c.header)
			if got.Code != c.want || reached != (c.want == 200) {
				t.Errorf("%s %+v: got %d, reached %v", route, c, got.Code, reached)
			}
			if prompts := strings.Contains(strings.Join(got.Header().Values("WWW-Authenticate"), ""), "Basic"); prompts != (c.want == 401 && c.token != "") {
				t.Errorf("%s %+v: the challenges are %q", route, c, got.Header().Values("WWW-Authenticate"))
			}
		}
	}
	if got, reached := ask(t, "", "POST /sync", here, "", "Sec-Fetch-Site: cross-site"); got.Code != http.StatusForbidden || reached {
		t.Errorf("from another site: got %d, reached %v", got.Code, reached)
	}
	if got, reached := ask(t, "", "GET /nothing", here, "", ""); got.Code != http.StatusNotFound || reached {
		t.Errorf("an unknown path: got %d, reached %v", got.Code, reached)
	}
}

func TestProfilesAreGuardedAndLeaveOutTheCommandLine(t *testing.T) {
	for path, local := range map[string]int{"profile?seconds=1": 200, "heap": 200, "goroutine": 200, "cmdline": 404} {
		for peer, want := range map[string]int{"127.0.0.1:1": local, "127.0.0.6:1": 401} {
			if got, _ := ask(t, "t", "GET /debug/pprof/"+path, peer, "", ""); got.Code != want || got.Body.Len() == 0 {
				t.Errorf("%s from %s: got %d, want %d", path, peer, got.Code, want)
			}
		}
	}
}

func ask(t *testing.T, token, route, peer, host, header string) (got *httptest.ResponseRecorder, reached bool) {
	reach := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached = true })
	server := Server{Token: token, Guarded: map[string]http.Handler{"GET /{$}": reach, "GET /further": reach}, Sync: func(string) int { reached = true; return 0 }}
	method, path, _ := strings.Cut(route, " ")
	request, got := httptest.NewRequestWithContext(t.Context(), method, path, nil), httptest.NewRecorder()
	request.RemoteAddr, request.Host = peer, cmp.Or(host, "127.0.0.1:9003")
	if name, value, ok := strings.Cut(header, ": "); ok {
		request.Header.Set(name, value)
	}
	server.Handler().ServeHTTP(got, request)
	return got, reached
}
