//go:build linux && cgo

package module

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"mcplimit/envoy/module/settings"
	"mcplimit/internal/rescue"
	"mcplimit/policy"
	"mcplimit/policy/provision"
	"mcplimit/service"
)

// settleTime bounds how long the last requests may take to tell the store of their end.
const settleTime = 5 * time.Second

// config is one filter in Envoy's configuration.
type config struct {
	settings.Settings
	service  *service.Service
	provides *provision.Proxy
	findPort sync.Once
	pinner   runtime.Pinner
}

// server returns Server, with the listener's port as the first request shows it.
func (c *config) server(envoy filter) string {
	const destinationAddress = 26 // the number of that attribute
	c.findPort.Do(func() {
		address := envoy.attribute(destinationAddress)
		c.Server = strings.ReplaceAll(c.Server, settings.PortOperator, address[strings.LastIndex(address, ":")+1:])
	})
	return c.Server
}

// shared is the service of all filters in this Envoy. A listener update makes the new filter before it destroys the
// old one, so the service, with its counts, queues and running calls, lives on.
type shared struct {
	mu      sync.Mutex
	filters int
	flags   []string
	service *service.Service // nil while there are no filters, and while Envoy only validates
	// mainThread is Envoy's, on which configurations are made.
	mainThread int
}

// process is global because Envoy's hooks have no other way to find it.
var process shared

// configure makes a filter's configuration. An error makes Envoy reject the listener.
func (p *shared) configure(name, text string) (*config, error) {
	if name != settings.FilterName {
		return nil, fmt.Errorf("the library has no filter %q; set filter_name to %s", name, settings.FilterName)
	}
	given, err := settings.Parse(text)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.filters == 0 && p.service == nil:
		err = p.open(given)
	case !slices.Equal(given.Flags, p.flags):
		err = errors.New("all filters of one Envoy share one mcplimit, so they need the same flags; " +
			"to change the flags, restart Envoy")
	}
	if err != nil {
		return nil, err
	}
	c := &config{Settings: given, service: p.service}
	if p.service != nil {
		c.provides = p.service.Proxies.Lookup(given.Provides)
		p.service.Proxies.Welcome(c.provides)
	}
	p.filters++
	return c, nil
}

func (p *shared) open(given settings.Settings) error {
	wanted, err := given.Config()
	if err != nil {
		return err
	}
	if err := validate(given, &wanted); err != nil {
		return err
	}
	p.flags, p.mainThread = given.Flags, syscall.Gettid()
	if validating() { // The store and the admin port may belong to an Envoy that is running.
		return nil
	}
	// A worker keeps its processor between hooks. Without one to spare, goroutines would wait until it is taken away.
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) <= workers() {
		runtime.GOMAXPROCS(workers() + 1)
	}
	running, err := service.Open(context.Background(), wanted)
	if err != nil {
		return err
	}
	slog.SetDefault(running.Log)
	running.Ready("envoy")
	p.service = running
	return nil
}

// validate checks the policies, and that the configuration can serve the one that it names. It opens nothing else.
func validate(given settings.Settings, wanted *service.Config) error {
	loader := policy.Loader{
		Paths: wanted.Policies, Set: policy.NewSet(1), Log: slog.New(slog.DiscardHandler), Loaded: func(error) {},
	}
	if err := loader.Load(); err != nil {
		return err
	}
	if given.Policy == "" {
		return nil
	}
	p, err := loader.Set.Pick(given.Policy, nil)
	if err == nil {
		_, err = new(provision.Proxies).Lookup(given.Provides).Serve(p)
	}
	return err
}

// release is called when Envoy destroys a filter's configuration, which it also does when it exits.
func (p *shared) release() {
	p.mu.Lock()
	p.filters--
	onWorker := syscall.Gettid() != p.mainThread
	p.mu.Unlock()
	if onWorker {
		go p.closeIfUnused()
	} else {
		p.closeIfUnused() // Envoy may be about to exit, so the counts are written first.
	}
}

func (p *shared) closeIfUnused() {
	defer rescue.Recover()
	p.mu.Lock()
	defer p.mu.Unlock()
	running := p.service
	if p.filters > 0 || running == nil {
		return
	}
	p.service = nil
	running.Stopping()
	deadline := time.Now().Add(settleTime)
	for running.Engine.Calls() > 0 && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	err := running.Close()
	if err != nil {
		logError("" + err.Error())
	}
}

// logError writes to Envoy's standard error, for when there is no service to do that.
func logError(message string) { fmt.Fprintln(os.Stderr, "mcplimit:", message) }
