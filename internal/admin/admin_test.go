package admin

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestSyncNeedsATokenExceptFromLoopback(t *testing.T) {
	for _, c := range []struct {
		token, peer, header, value string
		want                       int
	}{
		{"", "127.0.0.1:1", "X", "", 200}, {"t", "[::1]:1", "X", "", 200}, {"t", "127.0.0.6:1", "Authorization", "Bearer t", 200},
		{"t", "127.0.0.6:1", "Authorization", "Bearer u", 401}, {"", "127.0.0.6:1", "Authorization", "Bearer ", 401},
		{"", "127.0.0.1:1", "Sec-Fetch-Site", "cross-site", 403},
	} {
		synced := false
		server := Server{Token: c.token, Sync: func(string) int { synced = true; return 0 }}
		request, got := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/sync", nil), httptest.NewRecorder()
		request.RemoteAddr = c.peer
		request.Header.Set(c.header, c.value)
		if server.Handler().ServeHTTP(got, request); got.Code != c.want || synced != (c.want == 200) {
			t.Errorf("%+v: got %d, synced %v", c, got.Code, synced)
		}
	}
}
