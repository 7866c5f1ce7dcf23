package envoy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// admin is the admin port of an Envoy that this process runs. Since that port can stop Envoy, it is a socket in a
// directory that only this user can enter.
type admin struct {
	socket string
	client *http.Client
}

func newAdmin() (*admin, error) {
	dir, err := os.MkdirTemp("", "envoy-")
	if err != nil {
		return nil, err
	}
	a := &admin{socket: filepath.Join(dir, "admin.sock")}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", a.socket)
	}
	a.client = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DialContext: dial}}
	return a, nil
}

// config returns the part of a bootstrap that opens the port. It must answer even when Envoy has no room for clients.
func (a *admin) config() string {
	return `admin: {address: {pipe: {path: ` + rawjson.Quote(a.socket) + `}}, ignore_global_conn_limit: true}`
}

func (a *admin) close() {
	a.client.CloseIdleConnections()
	_ = os.RemoveAll(filepath.Dir(a.socket)) // at worst an empty directory stays
}

func (a *admin) call(ctx context.Context, method, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://envoy"+path, nil)
	if err != nil {
		return "", err
	}
	response, err := a.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("asking Envoy for %s: %s", path, response.Status)
	}
	return string(body), err
}

// listeners returns the address of each listener, by name.
func (a *admin) listeners(ctx context.Context) (map[string]string, error) {
	text, err := a.call(ctx, "GET", "/listeners?format=json")
	addresses := map[string]string{}
	for _, listener := range gjson.Get(text, "listener_statuses").Array() {
		name, local := listener.Get("name").Str, listener.Get("local_address")
		if socket := local.Get("socket_address"); socket.Exists() {
			addresses[name] = net.JoinHostPort(socket.Get("address").Str, socket.Get("port_value").Raw)
		} else {
			addresses[name] = "unix:" + local.Get("pipe.path").Str
		}
	}
	return addresses, err
}

// stats returns the counters and gauges whose names match a regular expression.
func (a *admin) stats(ctx context.Context, names string) (map[string]int64, error) {
	text, err := a.call(ctx, "GET", "/stats?format=json&filter="+url.QueryEscape(names))
	values := map[string]int64{}
	for _, stat := range gjson.Get(text, "stats").Array() {
		values[stat.Get("name").Str] = stat.Get("value").Int()
	}
	return values, err
}
