package starter

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestAReplyThatIsTooLargeIsCalledThat(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, strings.Repeat(" ", maxReplyBytes+1))
	}))
	defer server.Close()
	address, _ := url.Parse(server.URL)
	_, _, err := askIn(t.Context(), address, nil, lastLegacyVersion)
	if err == nil || !strings.Contains(err.Error(), "a reply is larger than the 64 MiB") {
		t.Errorf("got %v", err)
	}
}
